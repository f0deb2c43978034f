// A table to search, filter, sort and page. All items are kept here; one page is in the document.
const collator = new Intl.Collator(undefined, { numeric: true });

class Listing {
  // Items have `names` and `tags`. `row` gives an item's element, and `value` what to sort it by.
  constructor(root, items, { size, row, value, changed = () => {} }) {
    Object.assign(this, { root, items, size, row, value, changed, ordered: items });
    const one = (selector) => root.querySelector(selector);
    [this.search, this.filter, this.body] = ["input", "select", "tbody"].map(one);
    [this.shown, this.previous, this.next] = one(".pager").children;
    this.headings = [...one("thead tr:last-child").cells];
    for (const heading of this.headings.filter((cell) => cell.querySelector("button"))) {
      heading.onclick = () => this.sortBy(heading);
    }
    this.search.oninput = this.filter.onchange = () => this.show(0);
    this.previous.onclick = () => this.show(this.start - size);
    this.next.onclick = () => this.show(this.start + size);
    // Coming back from a report, the page is loaded anew, and takes up what it showed.
    const { text = "", tag = this.filter.value, start = 0, sorted } = history.state?.[root.id] ?? {};
    [this.search.value, this.filter.value] = [text, tag];
    if (this.filter.selectedIndex < 0) this.filter.selectedIndex = 0;
    if (sorted && this.headings[sorted[0]]) this.sortBy(this.headings[sorted[0]], sorted[1]);
    this.show(start);
  }

  choose(tag) {
    [this.search.value, this.filter.value] = ["", tag];
    this.show(0);
  }

  // Turn to an item's page, and drop a filter that hides it.
  reveal(item) {
    if (!this.found.includes(item)) this.choose("");
    this.show(this.size * Math.floor(this.found.indexOf(item) / this.size));
  }

  show(from) {
    const [text, tag] = [this.search.value.trim().toLowerCase(), this.filter.value];
    this.found = this.ordered.filter((x) => x.names.includes(text) && (!tag || x.tags.includes(tag)));
    const total = this.found.length;
    const start = (this.start = from < total ? from : 0);
    const end = Math.min(start + this.size, total);
    this.body.replaceChildren(...this.found.slice(start, end).map(this.row));
    const [first, last, all] = [start + 1, end, total].map((n) => n.toLocaleString("en"));
    this.shown.textContent = total ? `${first}–${last} of ${all}` : "No target matches";
    [this.previous.disabled, this.next.disabled] = [start === 0, end === total];
    const kept = { text: this.search.value, tag, start, sorted: this.sorted };
    history.replaceState({ ...history.state, [this.root.id]: kept }, "");
    this.changed(this.found);
  }

  // A numeric column has data-first: the direction that puts its most interesting rows on top.
  sortBy(heading, direction) {
    const numeric = "first" in heading.dataset;
    direction ??= { ascending: -1, descending: 1 }[heading.ariaSort] ?? Number(heading.dataset.first ?? 1);
    for (const other of this.headings) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    const keyed = this.items.map((item) => {
      const key = numeric ? parseFloat(this.value(item, heading)) : this.value(item, heading);
      return { item, key, empty: numeric ? isNaN(key) : !key };
    });
    const compare = numeric ? (a, b) => a - b : collator.compare;
    keyed.sort((a, b) => a.empty - b.empty || direction * compare(a.key, b.key) || 0);
    this.ordered = keyed.map(({ item }) => item);
    this.sorted = [heading.cellIndex, direction];
    this.show(0);
  }
}
