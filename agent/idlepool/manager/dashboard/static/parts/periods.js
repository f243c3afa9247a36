// The stretch of history that a view shows.

import { choice, chosen } from "./filters.js";

const PERIODS = [
  { value: "day", label: "Day" },
  { value: "week", label: "Week" },
  { value: "year", label: "Year" },
];

export const HISTORY_SECONDS = 30;
export const period = () => chosen("period", PERIODS).value;
export const periodChoice = () => choice("Period", "period", PERIODS);
