// Search, filter, sort and page the table. All rows are kept here; a page of them is in the document.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const body = byId("targets").tBodies[0];
const headings = [...byId("headings").cells];
const collator = new Intl.Collator(undefined, { numeric: true });
const rows = [...body.rows].map((element) => ({
  element,
  names: `${element.cells[0].textContent}\n${element.cells[1].textContent}`.toLowerCase(),
  tags: element.dataset.tags.split(" "),
}));
let start = 0;

function show(from) {
  const text = byId("search").value.trim().toLowerCase();
  const tag = byId("filter").value;
  const found = rows.filter((row) => row.names.includes(text) && (!tag || row.tags.includes(tag)));
  start = from;
  const end = Math.min(start + PAGE, found.length);
  body.replaceChildren(...found.slice(start, end).map((row) => row.element));
  const [first, last, total] = [start + 1, end, found.length].map((n) => n.toLocaleString("en"));
  byId("shown").textContent = found.length ? `${first}–${last} of ${total}` : "No target matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === found.length;
  byId("frame").scrollTop = 0;
}

// A numeric column has data-first: the direction that puts its most interesting rows on top.
function sortBy(heading) {
  const numeric = "first" in heading.dataset;
  const reversed = { ascending: -1, descending: 1 }[heading.getAttribute("aria-sort")];
  const direction = reversed ?? Number(heading.dataset.first ?? 1);
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  for (const row of rows) {
    row.text = row.element.cells[heading.cellIndex].textContent.trim();
    row.number = parseFloat(row.text);
  }
  const compare = numeric
    ? (a, b) => isNaN(a.number) - isNaN(b.number) || direction * (a.number - b.number)
    : (a, b) => direction * collator.compare(a.text, b.text);
  rows.sort((a, b) => !a.text - !b.text || compare(a, b) || 0);
  show(0);
}

for (const heading of headings) heading.onclick = () => sortBy(heading);
for (const link of document.querySelectorAll("[data-filter]")) {
  link.onclick = () => {
    byId("filter").value = link.dataset.filter;
    byId("search").value = "";
    show(0);
  };
}
byId("search").oninput = byId("filter").onchange = () => show(0);
byId("previous").onclick = () => show(start - PAGE);
byId("next").onclick = () => show(start + PAGE);
show(0);
