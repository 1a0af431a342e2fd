// Lists the processes that the user could attach to.
"use strict";

const fs = require("node:fs/promises");
const path = require("node:path");

/**
 * @typedef {object} Process
 * @property {number} pid
 * @property {string} command
 * @property {boolean} isPython Whether its program is named like Python. Others may embed one.
 */

/**
 * Nothing for a kernel thread, another user's process, or one that has just ended.
 * @param {number} pid
 * @returns {Promise<Process | undefined>}
 */
async function describe(pid) {
  try {
    // A program can rename itself, as setproctitle does, but cannot change this link.
    const program = await fs.readlink(`/proc/${pid}/exe`);
    const words = (await fs.readFile(`/proc/${pid}/cmdline`, "utf8")).split("\0");
    if (words[0].startsWith("/")) words[0] = path.basename(words[0]);
    const command = words.join(" ").replace(/\s+/g, " ").trim().slice(0, 500);
    return { pid, command, isPython: path.basename(program).startsWith("python") };
  } catch {
    return undefined;
  }
}

/**
 * Python's processes come first, and among each kind the highest id, which is likely the newest.
 * @returns {Promise<Process[]>}
 */
async function listProcesses() {
  const found = [];
  for (const name of await fs.readdir("/proc")) {
    const each = /^\d+$/.test(name) && (await describe(Number(name)));
    if (each && each.pid !== process.pid) found.push(each);
  }
  return found.sort((a, b) => Number(b.isPython) - Number(a.isPython) || b.pid - a.pid);
}

module.exports = { listProcesses };
