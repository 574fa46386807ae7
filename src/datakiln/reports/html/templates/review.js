// Decisions on the cases of findings, and the files for `relabel` and `exclude` that they make.

// For each finding's id, the key that was chosen for each case. It outlasts a reload if it may.
const storageKey = `datakiln ${document.body.dataset.fingerprint}`;
let decisions = {};
try {
  decisions = JSON.parse(localStorage.getItem(storageKey)) ?? {};
} catch {}

// What can be decided of a case. The first choice accepts it, and the last rejects it.
function choicesOf(finding, data, number) {
  const [first, second] = samplesOf(data, number);
  const choice = (key, title, { remove = [], relabel = [] } = {}) => ({ key, title, remove, relabel });
  if (finding.dataset.check === "suspect_labels") {
    const likelier = data.likelier[number];
    return [
      choice("a", `Relabel as ${likelier}`, { relabel: [[first.name, likelier]] }),
      choice("x", "Remove", { remove: [first.name] }),
      choice("r", `Keep ${first.label}`),
    ];
  }
  if (finding.dataset.check === "label_conflicts") {
    return [
      choice("a", `Both are ${first.label}`, { relabel: [[second.name, first.label]] }),
      choice("b", `Both are ${second.label}`, { relabel: [[first.name, second.label]] }),
      choice("x", "Remove both", { remove: [first.name, second.name] }),
      choice("r", "Keep both"),
    ];
  }
  const isLeak = first.split !== second.split;
  return [
    choice("a", isLeak ? `Remove from ${second.split}` : "Remove the right", { remove: [second.name] }),
    choice("b", isLeak ? `Remove from ${first.split}` : "Remove the left", { remove: [first.name] }),
    choice("r", "Keep both"),
  ];
}

function drawChoices(finding, data) {
  for (const element of finding.querySelectorAll(".page .case")) {
    const number = Number(element.dataset.case);
    const place = element.querySelector(".choices");
    if (!place.firstChild) {
      for (const { key, title } of choicesOf(finding, data, number)) {
        const button = place.appendChild(document.createElement("button"));
        button.dataset.key = key;
        button.appendChild(document.createElement("kbd")).textContent = key.toUpperCase();
        button.append(` ${title}`);
      }
    }
    for (const button of place.children) {
      button.ariaPressed = String(decisions[finding.id]?.[number] === button.dataset.key);
    }
  }
}

async function fixesOf(dataset) {
  const fixes = { decided: 0, exclude: new Set(), relabel: new Map() };
  for (const finding of dataset.querySelectorAll(".finding")) {
    for (const [number, key] of Object.entries(decisions[finding.id] ?? {})) {
      const choices = choicesOf(finding, await unpack(finding), Number(number));
      const { remove, relabel } = choices.find((choice) => choice.key === key);
      fixes.decided++;
      // A name with a line break in it would be the names of two other samples.
      for (const name of remove) if (!/[\r\n]/.test(name)) fixes.exclude.add(name);
      for (const [name, label] of relabel) fixes.relabel.set(name, label);
    }
  }
  return fixes;
}

async function drawTally(dataset) {
  const { decided, exclude, relabel } = await fixesOf(dataset);
  dataset.querySelector(".tally").textContent =
    `${decided} decided: ${relabel.size} to relabel, ${exclude.size} to remove.`;
  dataset.querySelector(".save-relabel").disabled = !relabel.size;
  dataset.querySelector(".save-exclude").disabled = !exclude.size;
}

// Without a key, the decisions are taken back.
async function decide(finding, numbers, key) {
  const own = (decisions[finding.id] ??= {});
  for (const number of numbers) key ? (own[number] = key) : delete own[number];
  try {
    localStorage.setItem(storageKey, JSON.stringify(decisions));
  } catch {}
  drawChoices(finding, await unpack(finding));
  await drawTally(finding.closest(".dataset"));
}

on("click", ".choices button", (button) => {
  const key = button.ariaPressed === "true" ? null : button.dataset.key;
  decide(button.closest(".finding"), [button.closest(".case").dataset.case], key);
});
on("click", ".accept-page", (button) => {
  const finding = button.closest(".finding");
  const numbers = Array.from(finding.querySelectorAll(".page .case"), (each) => each.dataset.case);
  decide(finding, numbers.filter((number) => !decisions[finding.id]?.[number]), "a");
});
on("keydown", ".case", async (element, event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const [finding, number] = [element.closest(".finding"), Number(element.dataset.case)];
  const key = event.key.toLowerCase();
  const isChoice = Array.from(element.querySelectorAll("[data-key]")).some((b) => b.dataset.key === key);
  const step = isChoice ? 1 : { arrowright: 1, arrowleft: -1 }[key];
  if (!step) return;
  event.preventDefault();
  if (isChoice) decide(finding, [number], key);
  const next = number + step;
  if (next >= 0 && next < countCases(await unpack(finding))) (await showCase(finding, next)).focus();
});

function save(name, lines) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines.map((line) => `${line}\n`)));
  link.download = name;
  link.click();
}

// A saved file replaces the one in use, so it starts with what that holds.
async function earlierFixes(dataset) {
  const review = dataset.querySelector(".review");
  return { exclude: [], relabel: [], ...(review.dataset.packed ? await unpack(review) : {}) };
}

async function saveExclude(dataset, names) {
  const { exclude } = await earlierFixes(dataset);
  save(`${dataset.dataset.dataset}-exclude.txt`, [...new Set([...exclude, ...names])]);
}

// A spreadsheet would run a cell that starts like a formula. `relabel` takes the ' off again.
const cell = (text) => `"${text.replace(/^(?=['=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

on("click", ".save-relabel", async (button) => {
  const dataset = button.closest(".dataset");
  const [earlier, { relabel }] = [await earlierFixes(dataset), await fixesOf(dataset)];
  const lines = [...new Map([...earlier.relabel, ...relabel])].map((row) => row.map(cell).join(","));
  save(`${dataset.dataset.dataset}-fixes.csv`, ["\ufeffname,label", ...lines]);
});
on("click", ".save-exclude", async (button) => {
  const dataset = button.closest(".dataset");
  saveExclude(dataset, (await fixesOf(dataset)).exclude);
});

async function allLines(button) {
  const { names, lines } = await unpack(button.closest(".finding"));
  return names.slice(0, lines);
}
on("click", ".save", async (button) => saveExclude(button.closest(".dataset"), await allLines(button)));
on("click", ".copy-lines", async (button) => copy(button, `${(await allLines(button)).join("\n")}\n`));

new Set(Object.keys(decisions).map((id) => document.getElementById(id)?.closest(".dataset"))).forEach(
  (dataset) => dataset && drawTally(dataset),
);
