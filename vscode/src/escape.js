// Names, values and messages come from the debugged program. These keep them plain text.
"use strict";

/**
 * For HTML's text and quoted attributes.
 * @param {unknown} text
 */
function forHtml(text) {
  return String(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/**
 * For VS Code's notifications and lists, where [label](command:…) would be a link that runs a
 * command, and $(name) an icon. A zero-width space breaks both.
 * @param {string} text
 */
function forLabel(text) {
  return text.replace(/([\]$])\(/g, "$1\u200b(");
}

module.exports = { forHtml, forLabel };
