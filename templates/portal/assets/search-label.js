// Material leaves its search dialog without a name for screen readers.
document
  .querySelector(".md-search")
  ?.setAttribute("aria-label", document.querySelector(".md-search__input").getAttribute("aria-label"));
