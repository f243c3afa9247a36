// The stretch of history that a view shows.

import { sum } from "../core/words.js";
import { chart } from "./chart.js";
import { choice, chosen } from "./filters.js";

const PERIODS = [
  { value: "day", label: "Day" },
  { value: "week", label: "Week" },
  { value: "year", label: "Year" },
];

export const HISTORY_SECONDS = 30;
export const period = () => chosen("period", PERIODS).value;
export const periodChoice = () => choice("Period", "period", PERIODS);

/** A year is drawn as weekly means: day by day, its weekends hide all else. */
export function historyChart(what, times, series, form) {
  const isDaily = times[1] - times[0] === 86400;
  const weeks = (days) =>
    Array.from({ length: Math.floor(days.length / 7) }, (_, at) =>
      days.slice(days.length % 7).slice(7 * at, 7 * at + 7),
    );
  const label = `${what} over the last ${period()}`;
  if (!isDaily) return chart(label, times, series, form);
  const means = series.map((each) => ({ ...each, values: weeks(each.values).map(mean) }));
  return chart(
    label,
    weeks(times).map(([first]) => first),
    means,
    form,
  );
}

function mean(values) {
  const known = values.filter((value) => value !== null);
  return known.length ? sum(known) / known.length : null;
}
