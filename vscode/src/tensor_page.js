// The HTML of "View Tensor". The page has no script, and may load nothing.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { forHtml } = require("./escape");

/**
 * The adapter's answer to pyext/viewTensor.
 * @typedef {object} Tensor
 * @property {string} name
 * @property {string} heading
 * @property {string} [png] In base64.
 * @property {string} [note]
 * @property {{name: string, text: string}[]} statistics
 * @property {{low: string, high: string, count: number}[]} histogram
 */

/**
 * @typedef {object} Shown
 * @property {Tensor} tensor
 * @property {string} place Where the program was when the tensor was read.
 * @property {string} [outOfDate] Why the tensor may have changed since.
 */

const STYLE = fs.readFileSync(path.join(__dirname, "tensor_page.css"), "utf8");
const STYLE_HASH = crypto.createHash("sha256").update(STYLE).digest("base64");
const POLICY =
  `default-src 'none'; img-src data:; style-src 'sha256-${STYLE_HASH}'; ` +
  "base-uri 'none'; form-action 'none'";

/** @param {Tensor} tensor */
function picture({ png, name }) {
  if (!png) return "";
  return `<img src="data:image/png;base64,${forHtml(png)}" alt="The elements of ${forHtml(name)}">`;
}

/** @param {Tensor} tensor */
function statistics({ statistics: rows }) {
  const pairs = rows.map(
    ({ name, text }) => `<div><dt>${forHtml(name)}</dt><dd>${forHtml(text)}</dd></div>`,
  );
  return `<dl>${pairs.join("")}</dl>`;
}

/** @param {Tensor} tensor */
function histogram({ histogram: bins }) {
  if (bins.length === 0) return "";
  const most = Math.max(1, ...bins.map((bin) => bin.count));
  const bars = bins.map(({ low, high, count }, index) => {
    // One outlier among millions must still show.
    const height = count > 0 ? Math.max(2, (100 * count) / most) : 0;
    return (
      `<g><title>${forHtml(`${low} to ${high}: ${count}`)}</title>` +
      `<rect class="column" x="${index}" width="1" height="100"/>` +
      `<rect class="bar" x="${index + 0.05}" y="${100 - height}" width="0.9" height="${height}"/>` +
      "</g>"
    );
  });
  return `<figure>
<svg viewBox="0 0 ${bins.length} 100" preserveAspectRatio="none" aria-label="Histogram">
${bars.join("")}
</svg>
<figcaption>
<span>${forHtml(bins[0].low)}</span><span>${forHtml(bins[bins.length - 1].high)}</span>
</figcaption>
</figure>`;
}

/** @param {Shown} shown */
function tensorPage({ tensor, place, outOfDate }) {
  const status = outOfDate ? `Out of date: ${outOfDate}` : place;
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<style>${STYLE}</style>
</head>
<body>
<h1>${forHtml(tensor.name)} <small>${forHtml(tensor.heading)}</small></h1>
<p role="status" class="${outOfDate ? "warning" : "aside"}">${forHtml(status)}</p>
<main class="${outOfDate ? "old" : "current"}">
${picture(tensor)}
${tensor.note ? `<p class="aside">${forHtml(tensor.note)}</p>` : ""}
${histogram(tensor)}
${statistics(tensor)}
</main>
</body>
</html>`;
}

module.exports = { tensorPage };
