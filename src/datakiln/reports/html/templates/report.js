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

// What `_pack` in pairs.py made of each finding, once it has been wanted.
const unpacked = new WeakMap();

function unpack(finding) {
  if (!unpacked.has(finding)) {
    const text = atob(finding.dataset.packed);
    const bytes = new Uint8Array(text.length).map((_, k) => text.charCodeAt(k));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    unpacked.set(finding, new Response(stream).json());
  }
  return unpacked.get(finding);
}

async function tableOfNames(finding, start, size) {
  const { splits, rows, numbers, names } = await unpack(finding);
  const table = document.getElementById("names").content.cloneNode(true);
  for (let pair = start; pair < Math.min(start + size, rows.length / 2); pair++) {
    const line = table.querySelector("tbody").insertRow();
    for (const side of [0, 1]) {
      line.insertCell().textContent = `${splits[side]}[${rows[2 * pair + side]}]`;
      line.insertCell().textContent = names[numbers[2 * pair + side]];
    }
  }
  return table;
}

async function saveLines(finding) {
  const { names, lines } = await unpack(finding);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([names.slice(0, lines).join("\n"), "\n"]));
  link.download = "exclude.txt";
  link.click();
}

// A first page has no template, so it is kept here while another is shown.
const firstPages = new WeakMap();

async function turn(pages, step) {
  const [back, number, forward] = pages.querySelectorAll(".pager button, .pager input");
  const page = pages.querySelector(".page");
  if (!firstPages.has(pages)) firstPages.set(pages, page.firstElementChild);
  const [last, shown, size] = [number.max, pages.dataset.shown, pages.dataset.size].map(Number);
  const wanted = Math.min(Math.max(Math.round(Number(number.value)) + step, 1), last);
  number.value = wanted;
  back.disabled = wanted === 1;
  forward.disabled = wanted === last;
  if (wanted > shown) {
    const table = await tableOfNames(pages.closest(".finding"), (wanted - shown - 1) * size, size);
    if (Number(number.value) === wanted) page.replaceChildren(table);
  } else {
    const template = pages.querySelectorAll("template")[wanted - 2];
    page.replaceChildren(template?.content.cloneNode(true) ?? firstPages.get(pages));
  }
}

// A finding that had no room for content gets its first page when it comes into view.
const waiting = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    waiting.unobserve(target);
    turn(target, 0);
  }
});
for (const pages of document.querySelectorAll(".pages[data-shown='0']")) waiting.observe(pages);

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
  } else if (target.matches(".save")) {
    saveLines(target.closest(".finding"));
  } else if (target.matches("a[href^='#']")) {
    reveal(target.hash);
  }
});
search.addEventListener("input", filter);
window.addEventListener("hashchange", () => reveal(location.hash));
filter();
reveal(location.hash);
