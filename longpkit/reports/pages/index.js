// Each covariate's table and volcano, from RUN, and the table of every target.
const signed = (x) => (isFinite(x) ? (x < 0 ? "−" : "+") + Math.abs(x).toLocaleString("en", { maximumSignificantDigits: 3 }) : x < 0 ? "−∞" : "+∞");
const brief = (x) => (isNaN(x) ? "" : x && x < 1e-3 ? x.toExponential() : isFinite(x) ? String(Number(x.toPrecision(3))) : "∞");

// Names are users' text, so they only ever go in as text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function sketch(points, colour) {
  const [low, high] = [Math.min(0, ...points), Math.max(0, ...points)];
  const y = (value) => (27 - (24 * (value - low)) / (high - low || 1)).toFixed(1);
  const line = [...points].map((value, n) => `${((96 * n) / (points.length - 1)).toFixed(1)},${y(value)}`);
  const drawn = `<path d="M0,${y(0)}H96" stroke="#b9bec6"/><polyline points="${line.join(" ")}" fill="none" stroke="${colour}" stroke-width="2"/>`;
  return element("span", { innerHTML: `<svg width="96" height="30" aria-hidden="true">${drawn}</svg>` });
}

function itemsOf(data) {
  const ways = Object.keys(data.colours);
  const curves = Int8Array.from(atob(data.curves), (letter) => letter.charCodeAt(0));
  const points = curves.length / data.target.length;
  return data.target.map((place, n) => {
    const [id, label, link] = RUN.targets[place];
    const [way, pattern] = [ways[data.direction[n]], data.pattern[n]];
    return {
      n, id, link, way, pattern, name: label || id, names: `${id}\n${label}`.toLowerCase(),
      rank: n, size: data.size[n], reach: Math.abs(data.peak[n]), at_least: data.at_least[n],
      tags: pattern ? ["finding", way, `p${pattern}`] : [],
      colour: pattern && data.colours[way],
      x: (way === "mixed" ? data.peak : data.size)[n], y: -Math.log10(Math.max(data.p[n], 1e-300)),
      curve: () => curves.subarray(n * points, (n + 1) * points),
    };
  });
}

function cellsOf(item, data) {
  const { n, id, name, link, way } = item;
  const small = (text) => text && element("small", {}, text);
  const lead = (text, leads) => element(leads ? "strong" : "span", {}, text);
  const fold = (key) => brief(data.base ** data[key][n]);
  const contrast = data.contrasts.length > 1 && small(data.contrasts[data.contrast[n]]);
  return [
    [element(link ? "a" : "span", { ...(link && { href: link }), title: id }, name), name !== id && small(id), contrast],
    [sketch(item.curve(), item.colour ?? "#8a8f98")],
    [lead(signed(item.size), way !== "mixed"), small(`${signed(data.lower[n])} to ${signed(data.upper[n])}`)],
    ...(data.base ? [[`×${fold("size")}`, small(`${fold("lower")} to ${fold("upper")}`)]] : []),
    [lead(signed(data.peak[n]), way === "mixed"), small(`at ${String(data.peak_at[n]).replace("-", "−")}`)],
    [brief(item.at_least)],
    [brief(data.q[n]), !isNaN(data.q_shape[n]) && small(`shape ${brief(data.q_shape[n])}`)],
    item.pattern ? [`${item.pattern}, ${way}`, small(data.when[n] || "at no one time")] : [],
  ];
}

function showCovariate(root, data) {
  const items = itemsOf(data);
  const canvas = root.querySelector("canvas");
  const titles = [...root.querySelectorAll(".rows th")].map((heading) => heading.textContent);
  let picked;
  const pick = (item) => {
    picked = item;
    listing.reveal(item);
    volcano.ring(item);
    canvas.nextElementSibling.textContent = `${item.name}: ${signed(item.x)}, q = ${brief(data.q[item.n])}. Its row is marked below.`;
  };
  const volcano = canvas && new Volcano(canvas, items.filter((item) => !isNaN(item.y)), data.label, pick);
  const row = (item) => {
    const cells = cellsOf(item, data).map((parts) => element("td", {}, ...parts));
    cells.forEach((cell, n) => (cell.dataset.title = titles[n]));
    const onpointerenter = () => volcano?.ring(item);
    return element("tr", { className: item === picked ? "picked" : "", onpointerenter }, ...cells);
  };
  const value = (item, heading) => item[heading.dataset.key];
  const listing = new Listing(root, items, { size: 10, row, value, changed: (found) => volcano?.light(found) });
  for (const button of root.querySelectorAll("[data-filter]")) {
    button.onclick = () => {
      listing.choose(button.dataset.filter);
      root.querySelector(".controls").scrollIntoView();
    };
  }
}

for (const [id, data] of Object.entries(RUN.covariates)) showCovariate(document.getElementById(id), data);

const everyTarget = [...document.getElementById("targets").tBodies[0].rows].map((row) => ({
  row,
  names: `${row.cells[0].textContent}\n${row.cells[1].textContent}`.toLowerCase(),
  tags: row.dataset.tags.split(" "),
}));
new Listing(document.getElementById("every"), everyTarget, {
  size: 100,
  row: (item) => item.row,
  value: (item, heading) => item.row.cells[heading.cellIndex].textContent.trim(),
  changed: () => document.getElementById("frame").scrollTo({ top: 0 }),
});
