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

// A first page has no template, so it is kept here while another is shown.
const firstPages = new WeakMap();

function turn(pages, step) {
  const [back, number, forward] = pages.querySelectorAll(".pager button, .pager input");
  const page = pages.querySelector(".page");
  if (!firstPages.has(pages)) firstPages.set(pages, page.firstElementChild);
  const last = Number(number.max);
  const wanted = Math.min(Math.max(Math.round(Number(number.value)) + step, 1), last);
  const template = pages.querySelectorAll("template")[wanted - 2];
  page.replaceChildren(template?.content.cloneNode(true) ?? firstPages.get(pages));
  number.value = wanted;
  back.disabled = wanted === 1;
  forward.disabled = wanted === last;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(".pager input")) turn(target.closest(".pages"), 0);
});
document.addEventListener("click", ({ target }) => {
  const image = target.closest(".gallery button")?.firstElementChild;
  if (image) {
    enlarged.replaceChildren(image.cloneNode());
    enlarged.showModal();
  } else if (target.closest("dialog")) {
    enlarged.close();
  } else if (target.matches(".pager button")) {
    turn(target.closest(".pages"), Number(target.dataset.step));
  } else if (target.matches("a[href^='#']")) {
    reveal(target.hash);
  }
});
search.addEventListener("input", filter);
window.addEventListener("hashchange", () => reveal(location.hash));
filter();
reveal(location.hash);
