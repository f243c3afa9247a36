// Numbers and times, as people say them.

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const formats = {
  whole: new Intl.NumberFormat("en", { maximumFractionDigits: 0 }),
  fine: new Intl.NumberFormat("en", { maximumFractionDigits: 1 }),
  short: new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }),
  precise: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  moment: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
};

export const number = (amount) => formats[Math.abs(amount) < 100 ? "fine" : "whole"].format(amount);
export const shortNumber = (amount) => formats.short.format(amount);
export const countOf = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => (text ? capital(text) + (/[.!?]$/.test(text) ? "" : ".") : "");
export const jobId = ([cluster, proc]) => (proc === null ? `${cluster}` : `${cluster}.${proc}`);
export const sum = (amounts) => amounts.reduce((total, amount) => total + (amount ?? 0), 0);

export const preciseMoment = (at) => formats.precise.format(at * 1000);
export const day = (at) => formats.day.format(at * 1000);
export const moment = (at) => formats.moment.format(at * 1000);

/** Never 100% while something is missing, nor 0% once there is something. */
export function percent(part, whole) {
  if (!whole || part <= 0) return "0%";
  if (part >= whole) return "100%";
  return part / whole < 0.005 ? "<1%" : `${Math.min(Math.round((100 * part) / whole), 99)}%`;
}

export function duration(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? UNITS.at(-1);
  return countOf(Math.max(Math.round(seconds / length), 0), unit);
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${number(bytes / 1024 ** power)} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
