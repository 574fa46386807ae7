"use strict";

// Links, figures, buttons that copy, and the pages of a finding.

const enlarged = document.getElementById("enlarged");

// Calls `action` with the element of this selector in which an event happened.
function on(type, selector, action) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) action(element, event);
  });
}

function uncover(element) {
  for (let each = element; each; each = each.parentElement) {
    each.hidden = false;
    if (each instanceof HTMLDetailsElement) each.open = true;
  }
}

const targetOf = (hash) => document.getElementById(decodeURIComponent(hash.slice(1)));

// The browser does the scrolling, so that Back returns to where the link was.
on("click", "a[href^='#']", (link) => uncover(targetOf(link.hash)));

function revealTarget() {
  const target = targetOf(location.hash);
  if (!target || (target.checkVisibility() && target.open !== false)) return;
  uncover(target);
  target.scrollIntoView();
}
window.addEventListener("hashchange", revealTarget);
revealTarget();

on("click", "figure button", (button) => {
  const image = button.closest("figure").querySelector("img").cloneNode();
  image.classList.toggle("natural", button.matches(".full"));
  enlarged.replaceChildren(image);
  enlarged.showModal();
});
on("click", "dialog", () => enlarged.close());

async function copy(button, text) {
  // A page that is served over plain HTTP has no `navigator.clipboard`.
  const done = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  button.textContent = done ? "Copied" : "The browser forbids copying";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}
on("click", ".copy", (button) => copy(button, button.nextElementSibling.textContent));

// What `pack` in pairs.py made for an element, once it has been wanted.
const unpacked = new WeakMap();

function unpack(element) {
  if (!unpacked.has(element)) {
    const text = atob(element.dataset.packed);
    const bytes = new Uint8Array(text.length).map((_, k) => text.charCodeAt(k));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    unpacked.set(element, new Response(stream).json());
  }
  return unpacked.get(element);
}

const countCases = ({ rows, splits }) => rows.length / splits.length;

// The one or two samples of a case.
function samplesOf({ splits, rows, numbers, names, labels }, number) {
  return splits.map((split, side) => {
    const at = number * splits.length + side;
    return { split, row: rows[at], name: names[numbers[at]], label: labels[at] };
  });
}

function tableOfNames(data, start, size) {
  const table = document.getElementById("names").content.cloneNode(true);
  for (let number = start; number < Math.min(start + size, countCases(data)); number++) {
    const line = table.querySelector("tbody").insertRow();
    Object.assign(line, { className: "case", tabIndex: 0 }).dataset.case = number;
    for (const { split, row, name } of samplesOf(data, number)) {
      line.insertCell().textContent = `${split}[${row}]`;
      line.insertCell().textContent = name;
    }
    line.insertCell().appendChild(document.createElement("div")).className = "choices";
  }
  return table;
}

// The first `shown` cases lie on pages of `size`, and the rest on pages of `names`.
function layoutOf(finding) {
  const { shown, size, names, pages } = finding.querySelector(".pages").dataset;
  return { shown: +shown, size: +size, names: +names, last: +pages, full: Math.ceil(shown / size) };
}

const currentPage = (finding) => Number(finding.dataset.page ?? 1);

// A first page has no template, so it is kept here while another is shown.
const firstPages = new WeakMap();

async function showPage(finding, number) {
  const data = await unpack(finding);
  const { shown, names, last, full } = layoutOf(finding);
  const page = finding.querySelector(".page");
  const wanted = Math.min(Math.max(Math.round(number) || 1, 1), last);
  if (!firstPages.has(finding)) firstPages.set(finding, page.firstElementChild);
  if (wanted !== currentPage(finding) || !page.firstElementChild) {
    const template = finding.querySelectorAll("template")[wanted - 2];
    page.replaceChildren(
      wanted > full
        ? tableOfNames(data, shown + (wanted - full - 1) * names, names)
        : (template?.content.cloneNode(true) ?? firstPages.get(finding)),
    );
  }
  finding.dataset.page = wanted;
  for (const pager of finding.querySelectorAll(".pager")) {
    const [back, input, forward] = pager.querySelectorAll("button, input");
    [back.disabled, input.value, forward.disabled] = [wanted === 1, wanted, wanted === last];
  }
  drawChoices(finding, data);
}

// Turns to the page of a case, and gives its element.
async function showCase(finding, number) {
  const { shown, size, names, full } = layoutOf(finding);
  const before = number < shown ? number / size : full + (number - shown) / names;
  await showPage(finding, Math.floor(before) + 1);
  return finding.querySelector(`.page [data-case="${number}"]`);
}

async function turn(control, number) {
  const finding = control.closest(".finding");
  const isBelow = control.closest(".pager").matches(".page + .pager");
  await showPage(finding, number);
  if (isBelow) finding.querySelector(".pages").scrollIntoView();
  if (isBelow || control.disabled) finding.querySelector(".case").focus({ preventScroll: true });
}
on("change", ".pager input", (input) => turn(input, Number(input.value)));
on("click", ".pager button", (button) =>
  turn(button, currentPage(button.closest(".finding")) + Number(button.dataset.step)),
);

// A finding gets its buttons, or its first page of names, when it comes near the window.
const waiting = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      waiting.unobserve(target);
      unpack(target).then(() => target.dataset.page ?? showPage(target, 1));
    }
  },
  { rootMargin: "100%" },
);
for (const finding of document.querySelectorAll(".finding[data-packed]")) waiting.observe(finding);
