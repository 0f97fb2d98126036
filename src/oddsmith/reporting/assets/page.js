
// What the page does: lists that choose a panel, and the calculator's form.

const MOST_CLASSES = 5;

function percentage(share) {
  if (share < 1e-4) return "<0.01%";
  if (share > 0.999) return ">99.9%";
  return `${(100 * share).toFixed(share < 0.01 ? 2 : 1)}%`;
}

function estimate(value, { isDate, digits }) {
  if (!isDate) return value.toLocaleString("en", { maximumFractionDigits: digits });
  const moment = new Date(value * DAY);
  if (Number.isNaN(moment.getTime())) return "Out of range";
  return moment.toISOString().replace(/T(\d\d:\d\d).*/, digits ? " $1" : "");
}

function showClasses(items, shares, positive) {
  const others = shares.map((_, k) => k).filter((k) => k !== positive);
  others.sort((a, b) => shares[b] - shares[a]);
  const order = positive === null ? others : [positive, ...others];
  order.forEach((k, rank) => {
    items[k].hidden = rank >= MOST_CLASSES;
    items[k].style.order = rank;
    items[k].querySelector(".share").textContent = percentage(shares[k]);
    items[k].querySelector("i").style.width = `${100 * shares[k]}%`;
  });
  const name = items[order[0]].querySelector(".name").textContent;
  return [percentage(shares[order[0]]), `chance of “${name}”`];
}

function startCalculator(card) {
  const program = JSON.parse(card.querySelector("script").textContent);
  const form = card.querySelector("form");
  const entries = [...form.querySelectorAll(".entry")];
  const items = [...card.querySelectorAll(".answer li")];
  const [output, words] = card.querySelector(".headline").children;

  function update() {
    const found = predicted(program, entries);
    let shown = ["–", "A box holds something that cannot be used."];
    if (found !== null) {
      shown = items.length
        ? showClasses(items, found, program.positive)
        : [estimate(found[0], program), "is the estimate"];
    }
    [output.textContent, words.textContent] = shown;
    output.dataset.exact = JSON.stringify(found);
    card.querySelector("ol").hidden = found === null;
  }

  form.addEventListener("input", ({ target }) => {
    const pair = target.closest(".box")?.children ?? [];
    for (const other of pair) if (other !== target) other.value = target.value;
    update();
  });
  form.addEventListener("reset", () => setTimeout(update));
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
}

function startPicker(list) {
  const panels = list.closest(".choices").querySelectorAll(":scope > .choice");
  const update = () => panels.forEach((own, at) => (own.hidden = at !== list.selectedIndex));
  list.addEventListener("change", update);
  update();
}

document.querySelectorAll(".calculator").forEach(startCalculator);
document.querySelectorAll(".picker select").forEach(startPicker);
