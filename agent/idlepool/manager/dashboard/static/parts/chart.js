// Amounts over time. The pointer or the arrow keys pick a moment, whose amounts the legend gives.

import uPlot from "../vendor/uplot/uPlot.esm.js";
import { html, render } from "../core/html.js";
import { day, moment, number, shortNumber } from "../core/words.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const HEIGHT = 240;
const POWERS_OF_TEN = { distr: 3, range: (_, least, most) => uPlot.rangeLog(least ?? 1, (most ?? 1) * 1.01, 10, true) };

/**
 * A series is `{label, tone, values}`, and a null value is a time of which nothing is known.
 * They are `stacked` from the first up, or drawn as `lines` on a scale of powers of ten.
 */
export const chart = (label, times, series, form = "stacked") =>
  html`<time-chart
    tabindex="0"
    role="group"
    aria-label="${label}. The arrow keys move through time."
    .content=${{ times, series, form }}
  ></time-chart>`;

class TimeChart extends HTMLElement {
  #content;
  #plot;
  #frame = document.createElement("div");
  #legend = document.createElement("div");
  #resizing = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
  #rebuild = () => this.#build();

  set content(content) {
    const [before, after] = [this.#content, content].map((each) => JSON.stringify(each));
    const labels = (each) => JSON.stringify(each?.series.map(({ label, tone }) => [label, tone]));
    const hasSameSeries = labels(this.#content) === labels(content);
    this.#content = content;
    if (!this.#plot || before === after) return;
    if (hasSameSeries) this.#plot.setData(this.#columns());
    else this.#build();
    this.#describe();
  }

  connectedCallback() {
    this.append(this.#frame, this.#legend);
    this.onkeydown = (event) => this.#step(event);
    this.onfocus = () => this.#legend.setAttribute("aria-live", "polite");
    this.onblur = () => {
      this.#legend.removeAttribute("aria-live");
      this.#plot.setCursor({ left: -10, top: -10 });
    };
    this.#build();
    this.#resizing.observe(this);
    dark.addEventListener("change", this.#rebuild);
  }

  disconnectedCallback() {
    this.#resizing.disconnect();
    dark.removeEventListener("change", this.#rebuild);
    this.#plot.destroy();
    this.#plot = undefined;
  }

  #size() {
    return { width: this.clientWidth, height: HEIGHT };
  }

  /** The highest first, so that each lower one is painted over it. */
  #columns() {
    const { times, series, form } = this.#content;
    if (form === "lines") return [times, ...series.map(({ values }) => values.map((value) => value || null)).reverse()];
    let below = times.map(() => 0);
    const tops = series.map(
      ({ values }) => (below = values.map((value, at) => (value === null ? null : below[at] + value))),
    );
    // The last step needs an end, or it would have no width.
    return [[...times, 2 * times.at(-1) - times.at(-2)], ...tops.reverse().map((top) => [...top, top.at(-1)])];
  }

  #build() {
    const style = getComputedStyle(this);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const axis = { stroke: colour("quiet"), font: `12px ${style.fontFamily}`, ticks: { show: false } };
    const area = ({ tone }) => ({
      fill: colour(tone),
      width: 0,
      points: { show: false },
      paths: uPlot.paths.stepped({ align: 1, alignGaps: 1 }),
    });
    const line = ({ tone }) => ({ stroke: colour(tone), width: 1.75, points: { size: 4 } });
    const isStacked = this.#content.form === "stacked";
    const options = {
      ...this.#size(),
      padding: [10, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, setScale: false }, points: { show: false } },
      scales: { y: isStacked ? { range: (_, least, most) => [0, Math.max(most ?? 0, 1) * 1.05] } : POWERS_OF_TEN },
      axes: [
        { ...axis, grid: { show: false }, space: 80, size: 32, values: timeLabels },
        {
          ...axis,
          grid: { stroke: colour("line"), width: 1 },
          space: 40,
          size: 48,
          values: amountLabels,
          ...(isStacked || { splits: powersOfTen }),
        },
      ],
      series: [{}, ...this.#content.series.map(isStacked ? area : line).reverse()],
      hooks: { setCursor: [() => this.#describe()] },
    };
    this.#plot?.destroy();
    this.#plot = new uPlot(options, this.#columns(), this.#frame);
    this.#describe();
  }

  #describe() {
    const { times, series } = this.#content;
    const at = this.#plot?.cursor.idx ?? null;
    const isPicked = at !== null && at < times.length;
    const when = isPicked && (times[1] - times[0] > 86400 ? `The week from ${day(times[at])}` : moment(times[at]));
    const amount = (value) => html` <b>${value === null ? "–" : number(value)}</b>`;
    const entry = ({ label, tone, values }) =>
      html`<li class=${tone}>${label}${isPicked ? amount(values[at]) : ""}</li>`;
    render(
      html`<ul class="legend">
        ${series.map(entry)}
        <li class="when">${isPicked ? when : ""}</li>
      </ul>`,
      this.#legend,
    );
  }

  #step(event) {
    if (!(event.key in STEPS) || event.altKey) return;
    event.preventDefault();
    const { times } = this.#content;
    const at = Math.max(Math.min((this.#plot.cursor.idx ?? times.length) + STEPS[event.key], times.length - 1), 0);
    this.#plot.setCursor({ left: this.#plot.valToPos(times[at], "x"), top: 1 });
  }
}

const amountLabels = (_, ticks) => ticks.map((tick) => (tick === null ? "" : shortNumber(tick)));

function powersOfTen(_, __, least, most) {
  const [first, last] = [least, most].map((amount) => Math.round(Math.log10(amount)));
  return Array.from({ length: last - first + 1 }, (_, at) => 10 ** (first + at));
}

function timeLabels(_, ticks, __, ___, seconds) {
  const parts =
    seconds < 86400
      ? { hour: "numeric", minute: "2-digit" }
      : seconds < 28 * 86400
        ? { month: "short", day: "numeric" }
        : { month: "short" };
  const midnight = (date) => seconds < 86400 && date.getHours() + date.getMinutes() === 0;
  return ticks
    .map((at) => new Date(at * 1000))
    .map((date) => date.toLocaleString(undefined, midnight(date) ? { weekday: "short" } : parts));
}

customElements.define("time-chart", TimeChart);
