export const OUTLIER_LABEL = -1;
export const ACCENT_COLOR = "#2058a4";
export const MUTED_COLOR = "#9aa7b8";

// prettier-ignore
const PALETTE = [
  "#2f6fd0", "#f08a24", "#2aa876", "#dc4b4b", "#8e62d1",
  "#a0693f", "#e569b4", "#23b5c9", "#b5b021", "#475569",
];
const GOLDEN_ANGLE = 137.508; // Keeps clusters with consecutive labels far apart in hue.

/** Return the CSS color of a cluster; labels beyond the palette get a generated hue. */
export function getClusterColor(label) {
  if (label === OUTLIER_LABEL) return MUTED_COLOR;
  const hue = Math.round(label * GOLDEN_ANGLE) % 360;
  return PALETTE[label] ?? `hsl(${hue}, 62%, ${[38, 52, 66][label % 3]}%)`;
}
