// Plays back runs that Python computed. No update rule is written here, and no text becomes markup.
"use strict";
const $ = (id) => document.getElementById(id);
const page = JSON.parse($("content").textContent);
const show = (value, digits = 4) => {
  if (!Number.isFinite(value)) return "overflow";
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  const text = size && (size < 1e-4 || size >= 1e6) ? rounded.toExponential() : String(rounded);
  return text.replace("e+", "e").replace(/-/g, "−");
};

// The step slider stops at every early step, where most happens, and then at ever fewer.
const stops = [];
for (let step of page.steps) {
  if (!stops.length || step >= 1.04 * stops.at(-1) || step === page.steps.at(-1)) stops.push(step);
}
let wantedStep = stops[Math.min(10, stops.length - 1)], rate = null, timer = null;

page.best = page.best.map(Number);

function chosenRun() {
  const run = page.rules[$("rule").value].runs[$("rate").value][$("start").value];
  if (!run.points) {
    const bytes = Uint8Array.from(atob(run.numbers), (letter) => letter.charCodeAt(0));
    const numbers = new Float64Array(bytes.buffer), width = page.best.length + 1;
    run.points = Array.from({ length: numbers.length / width }, (_, at) => {
      const [excess, ...theta] = numbers.subarray(at * width, (at + 1) * width);
      const away = theta.map((value, j) => value - page.best[j]);
      return { step: Math.min(page.steps[at], run.last), excess, cost: excess + page.lowest, away, theta };
    });
  }
  return run;
}

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function roundTicks([low, high], count) {
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, n) => (first + n) * gap);
}

// Draw empty axes. Returns a function that draws points on them, as a line or as dots.
function axes(id, limits, labels, ticks = []) {
  const svg = $(id), { width, height } = svg.getBoundingClientRect();
  const [xTicks, yTicks] = [width / 75, height / 50].map((count, side) =>
    ticks[side] ?? roundTicks(limits[side], Math.max(count, 3)).map((at) => [at, show(at, 7)]));
  const left = 22 + 7 * Math.max(...yTicks.map(([, text]) => text.length), 1);
  const size = [Math.max(width - left - 8, 1), Math.max(height - 42, 1)];
  const share = (value, side) => (value - limits[side][0]) / (limits[side][1] - limits[side][0]);
  const place = ([x, y]) => [share(x, 0) * size[0], (1 - share(y, 1)) * size[1]];
  svg.replaceChildren();
  const inner = add(svg, "svg", { x: left, y: 6, width: size[0], height: size[1] });
  const draw = (points, look, dots = false) => {
    const moves = points.filter((point) => point.every(Number.isFinite)).map((point) => {
      // Browsers drop lines to very distant points, so bring those nearer in the same direction.
      const spot = place(point), shrink = Math.min(1, 1e5 / Math.hypot(...spot));
      return spot.map((value) => (value * shrink).toFixed(1)).join(" ");
    });
    const d = moves.map((move, n) => (dots ? `M${move}h0` : (n ? "L" : "M") + move)).join("");
    add(inner, "path", { class: look, d });
  };
  const middle = { "text-anchor": "middle" };
  for (const [x, text] of xTicks) {
    draw(limits[1].map((y) => [x, y]), "grid");
    add(svg, "text", { x: left + place([x, 0])[0], y: size[1] + 21, ...middle }, text);
  }
  for (const [y, text] of yTicks) {
    draw(limits[0].map((x) => [x, y]), "grid");
    add(svg, "text", { x: left - 4, y: place([0, y])[1] + 10, "text-anchor": "end" }, text);
  }
  add(svg, "text", { x: left + size[0] / 2, y: height - 4, ...middle }, labels[0]);
  add(svg, "text", { transform: `translate(11 ${6 + size[1] / 2}) rotate(-90)`, ...middle }, labels[1]);
  draw.cross = (point) => add(inner, "path", { class: "best", d: `M${place(point)}m-6 0h12m-6 -6v12` });
  return draw;
}

function prediction(z) {
  if (!page.data.link) return z;
  const [zs, means] = page.data.link, above = zs.findIndex((value) => value > z);
  const at = above < 0 ? zs.length - 1 : Math.max(above, 1);
  if (means[at] === null || means[at - 1] === null) return NaN;
  return means[at - 1] + ((means[at] - means[at - 1]) * (z - zs[at - 1])) / (zs[at] - zs[at - 1]);
}

function drawFit(now) {
  const { x, y, curveX, bestZ, features, limits, labels } = page.data;
  const draw = axes("fit", limits, labels), pairs = (a, b) => a.map((value, n) => [value, b[n]]);
  const fitted = features.map((row, n) =>
    prediction(row.reduce((z, value, j) => z + value * now.away[j], bestZ[n])));
  if (x) {
    draw(pairs(x, y), "data", true);
    if (page.hasOptimum) draw(pairs(curveX, bestZ.map(prediction)), "faint");
    draw(pairs(curveX, fitted), "line");
  } else {
    draw(pairs(limits[0], limits[0]), "faint");
    draw(pairs(fitted, y), "data", true);
  }
}

function drawTrail(draw, points) {
  draw(points, "line");
  draw(points.slice(0, 60), "steps", true);
  for (const look of ["ring", "now"]) draw(points.slice(-1), look, true);
}

function drawPath(taken) {
  const { lines, limits, labels, shown: [a, b] } = page.cost, draw = axes("path", limits, labels);
  const spot = ({ theta, cost }) => [theta[a], b === undefined ? cost : theta[b]];
  for (const line of lines) {
    const closed = Math.hypot(...line[0].map((value, side) =>
      (value - line.at(-1)[side]) / (limits[side][1] - limits[side][0]))) < 1e-6;
    draw(line, closed ? "contour closed" : "contour");
  }
  drawTrail(draw, taken.map(spot));
  if (page.hasOptimum) draw.cross(spot({ theta: page.best, cost: page.lowest }));
}

// Both axes are logarithmic, and the same for every rate, so that runs can be compared.
function drawHistory(all, taken) {
  const height = (point) => Math.log10(Math.max(page.hasOptimum ? point.excess : point.cost, 1e-300));
  const top = Math.ceil(all[0].excess > 0 ? height(all[0]) : 0);
  const [low, high] = page.hasOptimum ? [top - 8.5, top + 3] : [top - 3.5, top + 1];
  const spot = (point) => [Math.log10(1 + point.step), Math.max(height(point), low)];
  const last = page.steps.at(-1), across = [0, 1, 10, 100, 1000].filter((step) => step <= last);
  const draw = axes(
    "history",
    [[-0.1, 1.05 * Math.log10(1 + last)], [low, high]],
    ["step", page.hasOptimum ? "cost − lowest cost" : "cost"],
    [
      across.map((step) => [Math.log10(1 + step), String(step)]),
      roundTicks([low, high], 6).map((power) => [power, Math.abs(power) < 3 ? show(10 ** power) : `1e${show(power)}`]),
    ]);
  draw(all.map(spot), "faint");
  drawTrail(draw, taken.map(spot));
}

// What is happening at this step, in words, and whether it is bad news.
function story(run, taken) {
  const now = taken.at(-1), before = taken.at(-2), { limit } = page.rules[$("rule").value];
  const ended = now.step === run.last, left = now.excess / taken[0].excess;
  if (ended && !["capped", "diverged"].includes(run.status)) {
    return [`${run.message} It took ${now.step} step${now.step === 1 ? "" : "s"}.`];
  }
  if (!before) return ["This is the start. Each step follows the gradient, the slope of the cost."];
  const unstable = limit && rate >= limit, rose = !(now.excess <= before.excess);
  if (rose && unstable && run.status !== "diverged") {
    return [`The cost rose. The learning rate is above ${show(limit, 3)}, the largest stable one, ` +
      "so the steps jump back and forth over the valley and never settle.", true];
  }
  if (rose && run.status === "diverged") {
    const why = unstable ? `is above ${show(limit, 3)}, the largest stable one` : "is too large";
    return [`${ended ? run.message : "The cost is rising."} ` +
      (rate ? `The learning rate ${show(rate)} ${why}. ` : "") + "Each step jumps over the valley " +
      "and lands higher on the far side, where the slope is steeper, so the next jump is longer.", true];
  }
  const progress = !page.hasOptimum ? "" : left > 1 ? "It is higher than at the start."
    : `${show(100 * Math.max(left, 0), 2)}% of the starting gap to the lowest cost is left.`;
  if (unstable) {
    return [`The cost fell on this step, but the learning rate is above ${show(limit, 3)}, the ` +
      "largest stable one, so the run will never settle.", true];
  }
  if (rose && !ended) return [`The cost rose, because the step overshot or was noisy. ${progress}`, true];
  if (ended) {
    const advice = !limit || rose ? "" : rate < 0.4 * limit ? "A larger learning rate would get further."
      : rate > 0.9 * limit ? "So near the stable limit, the steps zigzag."
      : "The valley is narrow, so no rate is quick. Standardize the inputs, or try another rule.";
    return [`${run.message} ${progress} ${advice}`];
  }
  if (now.excess === before.excess) return [`This step left the cost as it was. ${progress}`];
  return [`The cost is falling. ${progress}`];
}

function update() {
  const run = chosenRun(), taken = run.points.filter((point) => point.step <= wantedStep);
  const now = taken.at(-1), [words, warning] = story(run, taken);
  $("step").value = stops.findLastIndex((step) => step <= wantedStep);
  const texts = { rate: rate ? show(rate) : "none", step: now.step + (now.step === run.last ? " (last)" : "") };
  for (const [id, text] of Object.entries(texts)) {
    $(`${id}-shown`).textContent = text;
    $(id).setAttribute("aria-valuetext", text);
  }
  $("story").textContent = words;
  $("story").classList.toggle("warning", Boolean(warning));
  const values = page.names.map((name, j) => `${name} = ${show(now.theta[j])}`);
  $("numbers").textContent = `Cost ${show(now.cost, 6)} at ${values.join(", ")}`;
  drawFit(now);
  drawPath(taken);
  drawHistory(run.points, taken);
}

function pickRate() {
  rate = page.rules[$("rule").value].rates[$("rate").value];
  update();
}

// Each rule has its own range of rates, and opens at one of them.
function pickRule() {
  const { rates, firstRate } = page.rules[$("rule").value];
  $("rate").max = rates.length - 1;
  $("rate").disabled = rates.length === 1;
  $("rate").value = rates.indexOf(firstRate);
  pickRate();
}

// Go to the next of these steps in a direction, and say whether the run has one.
function move(among, direction) {
  const last = chosenRun().last, from = Math.min(wantedStep, last);
  const to = direction > 0 ? among.find((step) => step > from) : among.findLast((step) => step < from);
  if (to === undefined || (direction > 0 && from === last)) return false;
  wantedStep = to;
  update();
  return true;
}

function pause() {
  clearTimeout(timer);
  timer = null;
  $("play").textContent = "Play";
  $("story").setAttribute("aria-live", "polite");
}

function tick() {
  timer = setTimeout(() => (move(stops, 1) ? tick() : pause()), Math.max(50, 450 - 30 * wantedStep));
}

$("play").onclick = () => {
  if (timer) return pause();
  if (wantedStep >= chosenRun().last) wantedStep = 0;
  $("play").textContent = "Pause";
  $("story").setAttribute("aria-live", "off"); // a screen reader could not keep up
  update();
  tick();
};
$("back").onclick = () => (pause(), move(page.steps, -1));
$("next").onclick = () => (pause(), move(page.steps, 1));
$("step").oninput = () => (pause(), (wantedStep = stops[$("step").value]), update());
$("rate").oninput = pickRate;
$("rule").onchange = pickRule;
$("start").onchange = update;
page.rules.forEach(({ name }, n) => $("rule").add(new Option(name, n)));
page.starts.forEach((name, n) => $("start").add(new Option(name, n)));
$("step").max = stops.length - 1;
document.documentElement.classList.toggle("framed", window !== window.top);
pickRule();
new ResizeObserver(() => {
  update();
  if (window.frameElement) window.frameElement.style.height = `${document.body.offsetHeight + 4}px`;
}).observe(document.body);
