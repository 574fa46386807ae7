// The search, which also looks at the names on pages that are not shown.

const search = document.getElementById("search");
const nextMatch = document.getElementById("next-match");
const plain = (text) => text.toLowerCase().normalize().replaceAll("_", " ");
let [matches, currentMatch] = [[], 0];

// Each match is an element, or for a case its finding and its number.
async function findMatches(words) {
  const has = (text) => words.every((word) => plain(text).includes(word));
  const found = [];
  const parts = "[data-words], .finding, .rejected";
  for (const element of document.querySelectorAll(`.dataset, .dataset :is(${parts})`)) {
    const text = element.dataset.words ?? (element.querySelector(".message") ?? element).textContent;
    if (has(text)) {
      found.push({ element });
    } else if (element.dataset.packed) {
      const { names, numbers, splits } = await unpack(element);
      const [isWanted, cases] = [names.map(has), new Set()];
      numbers.forEach((name, at) => isWanted[name] && cases.add(Math.floor(at / splits.length)));
      for (const number of cases) found.push({ element, number });
    }
  }
  const datasets = new Set(found.map(datasetOf));
  for (const element of document.querySelectorAll("figure")) {
    if (has(element.dataset.words) && !datasets.has(element.dataset.dataset)) found.push({ element });
  }
  return found;
}

const datasetOf = ({ element }) => element.closest("[data-dataset]").dataset.dataset;

async function showMatch(at) {
  document.querySelector(".match")?.classList.remove("match");
  const status = document.getElementById("matches");
  nextMatch.hidden = matches.length < 2;
  if (!matches.length) {
    status.textContent = search.value.trim() && "No match";
    return;
  }
  currentMatch = (at + matches.length) % matches.length;
  const { element, number } = matches[currentMatch];
  uncover(element);
  const shown = number === undefined ? element : await showCase(element, number);
  shown.classList.add("match");
  shown.scrollIntoView();
  status.textContent = `${currentMatch + 1} of ${matches.length}`;
}

search.addEventListener("input", async () => {
  const query = search.value;
  const words = plain(query).split(/\s+/).filter(Boolean);
  const found = words.length ? await findMatches(words) : [];
  if (search.value !== query) return;
  matches = found;
  const datasets = new Set(found.map(datasetOf).filter(Boolean));
  const elements = new Set(found.map(({ element }) => element));
  for (const element of document.querySelectorAll("[data-dataset]")) {
    element.hidden = words.length > 0 && !datasets.has(element.dataset.dataset) && !elements.has(element);
  }
  document.getElementById("nothing").hidden = found.length > 0 || !words.length;
  showMatch(0);
});
search.addEventListener("keydown", ({ key, shiftKey }) => {
  if (key === "Enter") showMatch(currentMatch + (shiftKey ? -1 : 1));
});
nextMatch.addEventListener("click", () => showMatch(currentMatch + 1));
