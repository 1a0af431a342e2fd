// Keeps one viewed tensor current as the program runs and stops.
//
// The tensor's name is always read in the function where the user chose it. So a Python tensor
// stays in view while C++ code further in fills it, and a namesake elsewhere never takes its place.
"use strict";

/** @typedef {import("./tensor_page").Shown} Shown */
/** @typedef {{customRequest(command: string, args: object): PromiseLike<any>}} Session */
/** @typedef {{name?: string, path?: string}} Source */
/** @typedef {{id: number, name: string, line: number, source?: Source}} Frame */

/**
 * What the user chose. A variable has a `container`, and perhaps no expression.
 * @typedef {object} Choice
 * @property {string} name
 * @property {string} [expression]
 * @property {number} [container]
 */

const MOST_FRAMES = 1000;
const RESUMING = ["continue", "next", "stepIn", "stepOut"];
const WRITING = ["setVariable", "setExpression"];

/**
 * What a message to or from the adapter means for the tensors in view.
 * @param {any} message
 * @returns {"runs" | "stopped" | "written" | undefined}
 */
function effectOf({ type, command, event, success }) {
  if (type === "event" && event === "stopped") return "stopped";
  if (type === "event" && event === "continued") return "runs";
  if (type !== "response" || !success) return undefined;
  if (RESUMING.includes(command)) return "runs";
  return WRITING.includes(command) ? "written" : undefined;
}

/**
 * The choice behind the argument that VS Code gives a command in the Variables or Watch view.
 * @param {any} argument
 * @returns {Choice | undefined}
 */
function choiceOf(argument) {
  const { variable, container } = argument ?? {};
  if (!variable) return undefined;
  // A row of the Watch view has no container, and its name is its expression.
  const expression = variable.evaluateName || (container ? undefined : variable.name);
  return { name: variable.name, expression, container: container?.variablesReference || undefined };
}

/**
 * @param {Session} session
 * @param {number} threadId
 * @returns {Promise<Frame[]>}
 */
async function framesOf(session, threadId) {
  return (await session.customRequest("stackTrace", { threadId, levels: MOST_FRAMES })).stackFrames;
}

/** @param {Frame | undefined} frame */
function placeOf(frame) {
  if (!frame) return "";
  return `In ${frame.name}${frame.source?.name ? ` at ${frame.source.name}:${frame.line}` : ""}`;
}

class TensorWatch {
  /**
   * Reads the tensor for the first time. Throws the adapter's error if the choice is no tensor.
   * @param {Session} session
   * @param {{threadId: number, frameId: number}} selected
   * @param {Choice} choice
   */
  static async open(session, { threadId, frameId }, { name, expression, container }) {
    const what = container ? { variablesReference: container, name } : { frameId, expression };
    const tensor = await session.customRequest("pyext/viewTensor", what);
    const frame = (await framesOf(session, threadId)).find((each) => each.id === frameId);
    return new TensorWatch(session, threadId, frame, expression, { tensor, place: placeOf(frame) });
  }

  /**
   * @param {Session} session
   * @param {number} threadId
   * @param {Frame | undefined} frame
   * @param {string | undefined} expression
   * @param {Shown} shown
   */
  constructor(session, threadId, frame, expression, shown) {
    this.session = session;
    this.threadId = threadId;
    this.frame = frame;
    this.expression = expression;
    this.shown = shown;
    this.onChange = () => {};
    this.hasEnded = false;
    // Counts the changes, so that a slow answer about an earlier stop is dropped.
    this.moment = 0;
  }

  /** Equal for two views of the same variable. */
  get key() {
    const name = this.expression ?? this.shown.tensor.name;
    return JSON.stringify([this.frame?.name, this.frame?.source?.path, name]);
  }

  end() {
    this.hasEnded = true;
    this.expire("the session has ended.");
  }

  /**
   * Lets a view outlast a restart: it goes on in the next session that stops.
   * @param {Session} session
   * @param {number} threadId
   */
  offer(session, threadId) {
    if (this.hasEnded) Object.assign(this, { session, threadId, hasEnded: false });
  }

  /** @param {string} reason */
  expire(reason) {
    ++this.moment;
    this.shown = { ...this.shown, outOfDate: reason };
    this.onChange();
  }

  async refresh() {
    const moment = ++this.moment;
    let shown;
    try {
      shown = await this.read();
    } catch (error) {
      shown = { ...this.shown, outOfDate: /** @type {Error} */ (error).message };
    }
    if (moment !== this.moment) return;
    this.shown = shown;
    this.onChange();
  }

  /** @returns {Promise<Shown>} */
  async read() {
    const { session, expression, frame: first } = this;
    if (!expression || !first) throw new Error("this tensor has no name to find it by again.");
    const frame = (await framesOf(session, this.threadId)).find(
      (each) => each.name === first.name && each.source?.path === first.source?.path,
    );
    if (!frame) throw new Error(`${first.name} is not on the thread's stack.`);
    const what = { frameId: frame.id, expression };
    return { tensor: await session.customRequest("pyext/viewTensor", what), place: placeOf(frame) };
  }
}

module.exports = { TensorWatch, choiceOf, effectOf };
