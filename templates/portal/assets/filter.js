// Filters the table of runs that follows it. It needs no server, and keeps its state in the URL's fragment.
// Its phrases are the element's data attributes, in the portal's language.
(() => {
  if (customElements.get("reportgen-filter")) return;

  /** A tag is shown as `commit: c0ffee9`, and typed as `commit=c0ffee9`. */
  function asTyped(text) {
    return text.normalize("NFKC").toLowerCase().replace(/: +/g, "=");
  }

  function tagsOf(row) {
    return [...row.querySelectorAll(".portal-tag")].flatMap((tag) => asTyped(tag.textContent).split(/\s+/));
  }

  function create(tag, properties) {
    return Object.assign(document.createElement(tag), properties);
  }

  class Filter extends HTMLElement {
    connectedCallback() {
      const phrases = this.dataset;
      const table = [...document.querySelectorAll("table:has(.portal-change)")].at(-1);
      const rows = [...table.tBodies[0].rows];
      const jobOf = (row) => row.querySelector('a[href*="jobs/"]')?.textContent;
      const jobs = [...new Set(rows.map(jobOf))].sort();
      const job = create("select", { ariaLabel: phrases.job, hidden: jobs.length < 2 });
      job.append(new Option(phrases.allJobs, ""), ...jobs.map((name) => new Option(name, name)));
      const text = create("input", { type: "search", ariaLabel: phrases.filter, placeholder: phrases.hint });
      const count = create("span", { role: "status" });

      const tags = new Set(rows.flatMap(tagsOf));
      // A whole tag matches only itself, and a number is always whole: `pr=1` is no part of `pr=12`.
      const isWholeTag = (word) => word.includes("=") && (tags.has(word) || /=\d+$/.test(word));
      const holds = (row, word) =>
        isWholeTag(word)
          ? tagsOf(row).includes(word) || asTyped(jobOf(row) ?? "").includes(word)
          : asTyped(row.textContent).includes(word);

      const apply = () => {
        const words = asTyped(text.value).split(/\s+/);
        for (const row of rows) {
          row.hidden = (job.value && jobOf(row) !== job.value) || !words.every((word) => holds(row, word));
        }
        const shown = rows.filter((row) => !row.hidden).length;
        count.textContent = phrases.count.replace("{shown}", shown).replace("{total}", rows.length);
      };
      const readFragment = () => {
        const keys = new URLSearchParams(location.hash.slice(1));
        [job.value, text.value] = [keys.get("job") ?? "", keys.get("filter") ?? ""];
        apply();
      };
      this.oninput = () => {
        const given = Object.entries({ job: job.value, filter: text.value }).filter(([, value]) => value);
        history.replaceState(history.state, "", `#${new URLSearchParams(given)}`);
        apply();
      };
      this.className = "portal-filter";
      this.replaceChildren(job, text, count);
      this.listening = new AbortController();
      addEventListener("hashchange", readFragment, { signal: this.listening.signal });
      readFragment();
    }

    disconnectedCallback() {
      this.listening?.abort();
    }
  }

  customElements.define("reportgen-filter", Filter);
})();
