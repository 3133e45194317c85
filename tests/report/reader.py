"""Someone reading a report in a browser."""


class Reader:
    def __init__(self, page, url):
        self.page, self.url, self.problems = page, url, []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", lambda line: line.type in ("error", "warning") and self.problems.append(line.text))
        page.on("request", self._note_request)

    def _note_request(self, request):
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.problems.append(request.url)

    def open(self, fragment=""):
        self.page.goto("about:blank")
        self.page.goto(self.url + fragment)
        return self.drawn()

    def drawn(self):
        """The page on show, once it has been drawn."""
        self.page.wait_for_selector("html[data-ready]", state="attached")
        return self.page.locator(f"#{self.page.get_attribute('html', 'data-ready')}")

    def click(self, selector, **options):
        self.page.locator(f"{selector} >> visible=true").first.click(**options)
        return self.drawn()

    def choose(self, key, value):
        self.page.select_option(f"select[data-key={key}] >> visible=true", value)
        return self.drawn()

    def page_ids(self):
        return [link.get_attribute("href")[1:] for link in self.page.locator("nav a").all()]

    def visit_every_page(self):
        self.open()
        for page_id in self.page_ids():
            shown = self.click(f"nav a[href='#{page_id}']")
            assert shown.get_attribute("id") == page_id
            for chart in shown.locator("[data-widget=chart] >> visible=true").all():
                assert chart.locator(".role-mark > *").count(), f"an empty chart on {page_id}"
            assert not {"undefined", "NaN", "null"} & set(shown.inner_text().split()), page_id
            assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page_id
        return self.page_ids()

    def download_csv(self, title):
        with self.page.expect_download() as download:
            self.page.get_by_label(f"Download {title} as CSV").click()
        return download.value.path().read_text(encoding="utf-8-sig")
