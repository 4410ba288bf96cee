// Numbers as people read them, in the chosen units.

import { state } from "./state.js";

const FOOT_M = 0.3048;
const ACRE_M2 = 4046.8564224;

const digits = (value, places) =>
  value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places });

function measure(metres) {
  const value = state.units === "ft" ? metres / FOOT_M : metres;
  return digits(value, value < 9.95 ? 1 : 0);
}

export const length = (...metres) => `${metres.map(measure).join(" × ")}\u00a0${state.units}`;

export function area(m2) {
  const [small, large, largeM2] =
    state.units === "ft" ? [m2 / FOOT_M ** 2, "acres", ACRE_M2] : [m2, "ha", 10_000];
  return m2 < largeM2
    ? `${digits(small, 0)}\u00a0${state.units}²`
    : `${digits(m2 / largeM2, m2 < 100 * largeM2 ? 1 : 0)}\u00a0${large}`;
}

/** Nothing here is certain, so nothing short of 1 rounds up to 100%. */
export const percent = (share) => `${share < 1 ? Math.min(99, Math.round(share * 100)) : 100}%`;
export const bearing = (degrees) => `${String(Math.round(degrees + 360) % 360).padStart(3, "0")}°`;
export const clock = (timeUs) => `${new Date(timeUs / 1000).toISOString().slice(11, 19)} UTC`;
export const passes = (count) => `${digits(count, 0)} ${count === 1 ? "pass" : "passes"}`;
export const whole = (count) => digits(count, 0);

export function ago(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
