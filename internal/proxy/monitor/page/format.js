// Turns numbers into words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n < 10000 ? Math.round(n).toLocaleString("en") : compact.format(n).replace("K", "k"));
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;
export const percent = (n) => `${Math.round(n)}%`;

function duration(ns) {
  const seconds = ns / 1e9;
  if (seconds < 10) return `${+seconds.toFixed(1)}\u00A0s`;
  if (seconds < 120) return `${Math.round(seconds)}\u00A0s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}\u00A0min`;
  return `${Math.round(seconds / 3600)}\u00A0h`;
}

export const ago = (ns) => (ns < 2e9 ? "just now" : `${duration(Math.round(ns / 1e9) * 1e9)} ago`);
export const oldest = (ns) => (ns ? `oldest ${duration(ns)}` : "");

// phrases joins those of its arguments that are not empty.
export const phrases = (...parts) => parts.filter(Boolean).join(" · ");

// sum adds up the named fields of a list of samples or models.
export function sum(items, ...fields) {
  let total = 0;
  for (const item of items) {
    for (const field of fields) total += item[field] ?? 0;
  }
  return total;
}
