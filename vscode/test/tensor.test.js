"use strict";

const assert = require("node:assert/strict");
const crypto = require("node:crypto");
const { test } = require("node:test");
const { forLabel } = require("../src/escape");
const { tensorPage } = require("../src/tensor_page");
const { TensorWatch, choiceOf, effectOf } = require("../src/tensor_watch");

/** A page with `text` in each place that the adapter fills. */
function pageOf(text, outOfDate) {
  const statistics = [{ name: text, text }];
  const histogram = [{ low: text, high: text, count: text }];
  const tensor = { name: text, heading: text, png: text, note: text, statistics, histogram };
  return tensorPage({ tensor, place: text, outOfDate });
}

test("the target's text adds no markup", () => {
  const markup = (page) => page.replace(/[^<>"']/g, "");
  const text = `"'></title></style><img src=x onerror=alert(1)>&lt;`;
  assert.equal(markup(pageOf(text)), markup(pageOf("plain")));
  assert.equal(markup(pageOf(text, text)), markup(pageOf("plain", "plain")));
  const heading = /<h1>(.*) <small>/.exec(pageOf(text))[1];
  assert.ok(!heading.includes("&lt;"));
  assert.equal(heading.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code)), text);
});

test("the target's text makes no link or icon in a notification", () => {
  const label = forLabel("f(x)[0] [click](command:workbench.action.quit) $(bug)");
  assert.doesNotMatch(label, /\]\(|\$\(/);
  assert.ok(label.startsWith("f(x)[0] [click]"));
});

test("the policy allows only the page's own style and picture", () => {
  const page = pageOf("plain");
  const hash = crypto.createHash("sha256").update(/<style>([^]*)<\/style>/.exec(page)[1]).digest("base64");
  assert.deepEqual(/Content-Security-Policy" content="([^"]*)"/.exec(page)[1].split("; "), [
    "default-src 'none'",
    "img-src data:",
    `style-src 'sha256-${hash}'`,
    "base-uri 'none'",
    "form-action 'none'",
  ]);
});

test("bars are in proportion, and one outlier shows", () => {
  const histogram = [1e6, 5e5, 0, 1].map((count) => ({ low: "0", high: "1", count }));
  const page = tensorPage({ tensor: { name: "x", heading: "", statistics: [], histogram }, place: "" });
  const heights = [...page.matchAll(/class="bar"[^>]* height="(.*?)"/g)].map((match) => match[1]);
  assert.deepEqual(heights, ["100", "50", "0", "2"]);
  assert.doesNotMatch(page, /<img|undefined/);
});

const frame = (id, name, path = "a.py") => ({ id, name, line: id, source: { name: path, path } });

/** An adapter whose tensors have, as their heading, the request that read them. */
function sessionWith(stackFrames) {
  return {
    stackFrames,
    view: async (request) => ({ name: "x", heading: request }),
    async customRequest(command, request) {
      return command === "stackTrace" ? { stackFrames: this.stackFrames } : this.view(request);
    },
  };
}

const open = (session, choice = { name: "x", expression: "x" }) =>
  TensorWatch.open(session, { threadId: 1, frameId: 1 }, choice);

test("a tensor is read again in the function where it was chosen", async () => {
  const session = sessionWith([frame(1, "forward")]);
  const watch = await open(session, { name: "w", expression: "self.w", container: 7 });
  assert.deepEqual(watch.shown.tensor.heading, { variablesReference: 7, name: "w" });
  session.stackFrames = [frame(2, "forward", "k.cpp"), frame(3, "helper"), frame(4, "forward")];
  await watch.refresh();
  assert.deepEqual(watch.shown, {
    tensor: { name: "x", heading: { frameId: 4, expression: "self.w" } },
    place: "In forward at a.py:4",
  });
});

test("a tensor that cannot be read again stays, and says why", async () => {
  const session = sessionWith([frame(1, "forward")]);
  const [named, nameless] = [await open(session), await open(session, { name: "0", container: 7 })];
  await nameless.refresh();
  assert.match(nameless.shown.outOfDate, /no name/);
  session.view = () => Promise.reject(new Error("x is deleted"));
  await named.refresh();
  assert.equal(named.shown.outOfDate, "x is deleted");
  session.stackFrames = [frame(2, "main")];
  await named.refresh();
  assert.match(named.shown.outOfDate, /forward is not on/);
  assert.equal(named.shown.tensor.heading.frameId, 1);
});

test("an answer that comes after the program ran on is dropped", async () => {
  const watch = await open(sessionWith([frame(1, "forward")]));
  const slow = watch.refresh();
  watch.expire("the program is running.");
  await slow;
  assert.match(tensorPage({ ...watch.shown, tensor: { statistics: [], histogram: [] } }), /Out of date: the program is running/);
});

test("a view moves to another session only once its own has ended", async () => {
  const watch = await open(sessionWith([frame(1, "forward")]));
  const next = sessionWith([frame(2, "forward")]);
  const placeAfterOffer = async () => {
    watch.offer(next, 5);
    await watch.refresh();
    return watch.shown.place;
  };
  assert.equal(await placeAfterOffer(), "In forward at a.py:1");
  watch.end();
  assert.equal(await placeAfterOffer(), "In forward at a.py:2");
});

test("a step that is refused leaves the tensor current", () => {
  assert.equal(effectOf({ type: "response", command: "next", success: true }), "runs");
  assert.equal(effectOf({ type: "response", command: "next", success: false }), undefined);
  assert.equal(effectOf({ type: "response", command: "setVariable", success: true }), "written");
  assert.equal(effectOf({ type: "event", event: "stopped" }), "stopped");
});

test("a member's bare name is never taken for an expression", () => {
  const member = choiceOf({ variable: { name: "w" }, container: { variablesReference: 7 } });
  assert.deepEqual(member, { name: "w", expression: undefined, container: 7 });
  assert.equal(choiceOf({ variable: { name: "x[0]" } }).expression, "x[0]");
  assert.equal(choiceOf(undefined), undefined);
});
