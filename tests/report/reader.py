"""Someone reading a report in a browser."""

from contextlib import contextmanager

from reportgen.report.bundle import bundle

NARROW_AND_DARK = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
DRAWN = "() => document.documentElement.dataset.ready"
FLAWS = """(page, id) => [
  ...(page.id === id ? [] : ["another page is on show"]),
  ...[...page.querySelectorAll("[data-widget=chart]")]
    .filter(chart => chart.checkVisibility() && !chart.querySelector(".role-mark > *"))
    .map(chart => `the chart ${chart.dataset.chart} is empty`),
  ...page.innerText.split(/\\s/).filter(word => ["undefined", "NaN", "null", "nan"].includes(word)),
  ...(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []),
]"""


def report_of(run, *modules, language="en"):
    """A report with the pages of these modules alone, which is far quicker to make than a whole one."""
    return bundle(run, [module.page(run) for module in modules], language)


@contextmanager
def reading(browser, file, locale="en-US", **options):
    """Opens a report offline, and fails on any console error, dialog or request."""
    with browser.new_context(offline=True, locale=locale, **options) as context:
        reader = Reader(context.new_page(), file.resolve().as_uri())
        yield reader
    assert reader.problems == []


class Reader:
    def __init__(self, page, url):
        self.page, self.url, self.problems = page, url, []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", lambda line: line.type in ("error", "warning") and self.problems.append(line.text))
        page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        page.on("request", self._note_request)

    def _note_request(self, request):
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.problems.append(request.url)

    def open(self, fragment=""):
        """Loads the report at a view. Later calls change the fragment, as pasting a link does."""
        if self.page.url.startswith(self.url) and self.page.url != self.url + fragment:
            self.page.evaluate(
                "to => { delete document.documentElement.dataset.ready; location.hash = to }", fragment
            )
        else:
            self.page.goto(self.url + fragment)
        return self.drawn()

    def drawn(self):
        """The page on show, once it has been drawn."""
        self.page.wait_for_selector("html[data-ready]", state="attached")
        return self.page.locator(f"#{self.page.evaluate(DRAWN)}")

    def click(self, selector, **options):
        self.page.locator(f"{selector} >> visible=true").first.click(**options)
        return self.drawn()

    def choose(self, key, value):
        self.page.select_option(f"select[data-key={key}] >> visible=true", value)
        return self.drawn()

    def every_page(self):
        """Follows each link of the navigation, and gives the page's id once it has drawn without a flaw."""
        self.open()
        links = self.page.locator("nav a")
        for index, page_id in enumerate(links.evaluate_all("links => links.map(a => a.hash.slice(1))")):
            if index:
                links.nth(index).dispatch_event("click")
            flaws = self.drawn().evaluate(FLAWS, page_id)
            assert not flaws, (page_id, flaws, self.problems)
            yield page_id

    def visit_every_page(self):
        return list(self.every_page())

    def download_csv(self, title):
        with self.page.expect_download() as download:
            self.page.get_by_label(f"Download {title} as CSV").click()
        return download.value.path().read_text(encoding="utf-8-sig")
