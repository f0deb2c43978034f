// Effects against their p-values, on a canvas, which stays quick with 20,000 dots.
class Volcano {
  // Items have x, y and, if they are findings, a colour. `picked` is told of a click on a dot.
  constructor(canvas, items, label, picked) {
    Object.assign(this, { canvas, items, label, lit: items });
    const most = (key) => items.reduce((top, item) => Math.max(top, Math.abs(item[key]) || 0), 0);
    [this.reach, this.top] = [1.08 * most("x") || 1, 1.06 * most("y") || 1];
    canvas.onmousemove = (event) => {
      const item = this.nearest(event);
      [canvas.style.cursor, canvas.title] = item ? ["pointer", item.name] : ["", ""];
    };
    canvas.onclick = (event) => {
      const item = this.nearest(event);
      if (item) picked(item);
    };
    new ResizeObserver(() => this.light(this.lit)).observe(canvas);
  }

  place({ x, y }) {
    return [44 + ((this.width - 56) * (1 + x / this.reach)) / 2, 8 + (this.height - 48) * (1 - y / this.top)];
  }

  nearest({ offsetX, offsetY }) {
    let [best, least] = [null, 14];
    for (const item of this.items) {
      const [x, y] = this.place(item);
      const apart = Math.hypot(x - offsetX, y - offsetY);
      if (apart < least) [best, least] = [item, apart];
    }
    return best;
  }

  // Draw every dot, and those that the table lists more strongly.
  light(lit) {
    const { canvas } = this;
    [this.lit, this.width, this.height] = [lit, canvas.clientWidth, canvas.clientHeight];
    if (!this.width) return;
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    [canvas.width, canvas.height] = [this.width, this.height].map((side) => side * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.drawAxes(pen);
    const dots = (items, alpha, side) => {
      pen.globalAlpha = alpha;
      for (const item of items) {
        const [x, y] = this.place(item);
        pen.fillStyle = item.colour ?? "#8a8f98";
        if (items.length > 3000) pen.fillRect(x - 1, y - 1, 2, 2);
        else pen.beginPath(), pen.arc(x, y, side, 0, 7), pen.fill();
      }
    };
    if (lit.length < this.items.length) dots(this.items, 0.3, 2);
    dots(lit, lit.length > 3000 ? 0.6 : 0.85, lit.length > 300 ? 2.2 : 3.5);
    this.picture = pen.getImageData(0, 0, canvas.width, canvas.height);
    this.ring(this.ringed);
  }

  ring(item) {
    this.ringed = item;
    if (!this.picture) return;
    const pen = this.canvas.getContext("2d");
    pen.putImageData(this.picture, 0, 0);
    if (!item) return;
    const [x, y] = this.place(item);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#24292f", fillStyle: "#24292f", lineWidth: 1.5 });
    pen.beginPath(), pen.arc(x, y, 6, 0, 7), pen.stroke();
    pen.textAlign = item.x > 0 ? "right" : "left";
    pen.fillText(item.name.slice(0, 24), x + (item.x > 0 ? -10 : 10), y);
  }

  drawAxes(pen) {
    Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#59636e", strokeStyle: "#e4e8ec" });
    const line = (from, to) => (pen.beginPath(), pen.moveTo(...this.place(from)), pen.lineTo(...this.place(to)), pen.stroke());
    const steps = (end, count) => {
      const unit = 10 ** Math.floor(Math.log10(end / count));
      const step = unit * [1, 2, 5, 10].find((times) => times * unit >= end / count);
      return Array.from({ length: Math.floor(end / step) + 1 }, (_, n) => Number((n * step).toPrecision(3)));
    };
    [pen.textAlign, pen.textBaseline] = ["center", "middle"];
    for (const x of new Set(steps(this.reach, 3.5).flatMap((x) => [x, -x]))) {
      line({ x, y: 0 }, { x, y: this.top });
      pen.fillText(String(x).replace("-", "−"), this.place({ x, y: 0 })[0], this.height - 29);
    }
    for (const y of steps(this.top, 6)) {
      line({ x: -this.reach, y }, { x: this.reach, y });
      pen.fillText(y, 31, this.place({ x: 0, y })[1]);
    }
    pen.fillText(this.label, this.width / 2 + 16, this.height - 10);
    pen.save(), pen.rotate(-Math.PI / 2), pen.fillText("−log10 p", 16 - this.height / 2, 8), pen.restore();
  }
}
