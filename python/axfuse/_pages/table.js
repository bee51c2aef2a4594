const PAGE_ROWS = 200;

/** Sorts and filters all its rows, and shows them a page at a time. A column is [heading, key, show]. */
class SortableTable {
  constructor(id, rows, columns, onChoose) {
    Object.assign(this, { id, rows, onChoose, key: "total_ns", descending: true, filter: "", shown: PAGE_ROWS });
    this.columns = columns.filter(([, key]) => rows.some((row) => row[key] !== undefined));
    this.update();
  }

  update(changes = {}) {
    Object.assign(this, changes);
    const { key, descending, filter } = this;
    const order = (a, b) => (a === undefined) - (b === undefined) || ((a > b) - (a < b)) * (descending ? -1 : 1);
    const rows = this.rows.filter((row) => row.name.toLowerCase().includes(filter));
    rows.sort((a, b) => order(a[key], b[key]));
    const onclick = () => this.update({ shown: this.shown + PAGE_ROWS });
    showIn(this.id,
      html("table", {},
        html("thead", {}, html("tr", {}, this.columns.map((column) => this.heading(column)))),
        html("tbody", {}, rows.slice(0, this.shown).map((row) => this.line(row)))),
      rows.length ? "" : html("p", { class: "quiet" }, "None."),
      rows.length > this.shown ? html("p", {}, html("button", { onclick }, `Show more of ${count(rows.length)}`)) : "");
  }

  heading([heading, key]) {
    const sort = () => this.update({ key, descending: key === this.key ? !this.descending : key !== "name" });
    const state = key === this.key ? (this.descending ? "descending" : "ascending") : undefined;
    return html("th", { "aria-sort": state }, html("button", { onclick: sort }, heading));
  }

  line(row) {
    const cells = this.columns.map(([, key, show]) => html("td", {}, row[key] == null ? "" : show(row[key])));
    cells[0].title = shorten(row.name, 1000);
    const chosen = row.name === this.chosen;
    const onclick = () => this.onChoose?.(chosen ? undefined : row.name);
    return html("tr", { class: chosen ? "chosen" : undefined, onclick }, cells);
  }
}
