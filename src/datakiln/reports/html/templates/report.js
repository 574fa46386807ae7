"use strict";

const search = document.getElementById("search");
const enlarged = document.getElementById("enlarged");

// A figure or a section is also found by the words in its dataset's row of the overview.
const rows = document.querySelectorAll("tr[data-dataset]");
const wordsOf = new Map(Array.from(rows, (row) => [row.dataset.dataset, row.dataset.words]));
const items = Array.from(document.querySelectorAll("[data-dataset]"), (element) => {
  const { dataset, words = "" } = element.dataset;
  return { element, words: `${words} ${wordsOf.get(dataset) ?? ""}`.toLowerCase() };
});

function filter() {
  const wanted = search.value.toLowerCase().split(/\s+/);
  for (const { element, words } of items) {
    element.hidden = !wanted.every((word) => words.includes(word));
  }
  const found = items.some(({ element }) => !element.hidden);
  document.getElementById("nothing").hidden = found || !search.value;
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) {
    target.hidden = false;
    target.open = true;
    target.scrollIntoView();
  }
}

document.addEventListener("click", ({ target }) => {
  const image = target.closest(".gallery button")?.firstElementChild;
  if (image) {
    enlarged.replaceChildren(image.cloneNode());
    enlarged.showModal();
  } else if (target.closest("dialog")) {
    enlarged.close();
  } else if (target.matches("a[href^='#']")) {
    reveal(target.hash);
  }
});
search.addEventListener("input", filter);
window.addEventListener("hashchange", () => reveal(location.hash));
filter();
reveal(location.hash);
