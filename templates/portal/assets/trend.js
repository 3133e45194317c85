// A custom element draws itself whenever it enters the page, also on sites that navigate without reloading.
(() => {
  if (customElements.get("reportgen-trend")) return;

  // Loaded from here, as a site that navigates without reloading runs a page's scripts in any order.
  const src = new URL("vega.js", document.currentScript.src);
  const vegaLoaded = new Promise((onload) => {
    document.body.append(Object.assign(document.createElement("script"), { src, onload }));
  });

  const UNITS = [
    [1e6, "s"],
    [1e3, "ms"],
    [1, "µs"],
  ];
  const THEME = {
    background: "transparent",
    customFormatTypes: true,
    view: { stroke: null },
    axis: {
      labelColor: "currentColor",
      titleColor: "currentColor",
      labelFontSize: 12,
      titleFontSize: 12,
      titleFontWeight: "normal",
      gridColor: "#8883",
      domainColor: "#888",
      ticks: false,
      labelPadding: 6,
    },
  };

  function duration(us) {
    if (us === null) return "–";
    const [factor, unit] = UNITS.find(([least]) => us >= least) ?? UNITS.at(-1);
    return us ? `${Number((us / factor).toPrecision(4))} ${unit}` : "0";
  }

  class Trend extends HTMLElement {
    async connectedCallback() {
      await vegaLoaded;
      const spec = JSON.parse(this.dataset.spec);
      this.style.display = "block"; // its width is measured next, and the style sheet may still be loading
      const autosize = { type: "fit-x", contains: "padding" };
      const { view } = await vegaEmbed(
        this,
        { ...spec, config: THEME, width: "container", autosize },
        {
          ast: true,
          actions: false,
          defaultStyle: false,
          renderer: "svg",
          expressionFunctions: { duration, plain: (value) => String(value ?? "–") },
        },
      );
      view.addEventListener("click", (_, item) => {
        if (item?.datum?.id && item.mark.marktype !== "line") {
          location.assign(`../../runs/${item.datum.id}/report/index.html`);
        }
      });
      this.dataset.ready = "";
    }
  }

  customElements.define("reportgen-trend", Trend);
})();
