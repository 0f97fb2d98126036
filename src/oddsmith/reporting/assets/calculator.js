"use strict";

// The arithmetic of the scoring steps. `oddsmith.steps.description` says what a term means.

const DAY = 86400000;
const LARGEST = 1e70;

// A field's code and how many it has, and a box's value. Null if it cannot be scored.
function reading(entry, box) {
  if (box === null) return { code: entry.selectedIndex, codes: entry.length };
  const [origin, fill] = box;
  const cell = entry.valueAsNumber / (entry.type === "number" ? 1 : DAY);
  if (!entry.validity.valid || Math.abs(cell) > LARGEST) return null;
  const isNull = Number.isNaN(cell);
  return { code: isNull ? 1 : 0, codes: 2, value: (isNull ? fill : cell) - origin };
}

function scores(program, readings) {
  const sums = [...program.intercept];
  for (const { by, times, weights } of program.terms) {
    const cell = by.reduce((own, at) => own * readings[at].codes + readings[at].code, 0);
    const factor = times.reduce((own, at) => own * readings[at].value, 1);
    weights[cell].forEach((weight, k) => (sums[k] += weight * factor));
  }
  return sums;
}

function probabilities(sums, reference) {
  const logits = [...sums.slice(0, reference), 0, ...sums.slice(reference)];
  const top = Math.max(...logits);
  const odds = logits.map((logit) => Math.exp(logit - top));
  const total = odds.reduce((a, b) => a + b);
  return odds.map((own) => own / total);
}

// Each class's probability, or a list of one estimate. Null if a field cannot be read.
function predicted(program, entries) {
  const readings = entries.map((entry, at) => reading(entry, program.boxes[at]));
  if (readings.includes(null)) return null;
  const sums = scores(program, readings);
  return program.reference === null ? sums : probabilities(sums, program.reference);
}
