// The command "View Tensor", and its panels beside the code.
"use strict";

const vscode = require("vscode");
const { forLabel } = require("./escape");
const { tensorPage } = require("./tensor_page");
const { TensorWatch, choiceOf, effectOf } = require("./tensor_watch");

/** @typedef {InstanceType<typeof TensorWatch>} Watch */

const DOTTED_NAME = /[\p{L}_][\p{L}\p{N}_]*(?:(?:\.|->)[\p{L}_][\p{L}\p{N}_]*)*/u;

/**
 * The selection, or the name under the cursor. From the command palette, the user may edit it.
 * @param {boolean} isFromEditor
 */
async function expressionFromUser(isFromEditor) {
  const editor = vscode.window.activeTextEditor;
  const range = editor?.selection.isEmpty
    ? editor.document.getWordRangeAtPosition(editor.selection.active, DOTTED_NAME)
    : editor?.selection;
  const value = range && editor?.document.getText(range).trim();
  if (value && isFromEditor) return value;
  const prompt = "A tensor or array in the selected frame, such as x or x[0, :8]";
  return vscode.window.showInputBox({ title: "View Tensor", prompt, value });
}

class TensorPanels {
  /** @type {Map<vscode.WebviewPanel, Watch>} */
  #watches = new Map();
  /**
   * A panel behind another tab is read again only when it comes to the front.
   * @type {WeakSet<Watch>}
   */
  #behind = new WeakSet();

  /** @param {unknown} argument A row of a view, an editor's URI, or nothing from the palette. */
  async view(argument) {
    let choice = choiceOf(argument);
    if (!choice) {
      const expression = await expressionFromUser(argument instanceof vscode.Uri);
      if (!expression) return;
      choice = { name: expression, expression };
    }
    try {
      const selected = vscode.debug.activeStackItem;
      if (!(selected instanceof vscode.DebugStackFrame) || selected.session.type !== "pyext") {
        throw new Error("stop the program and select a frame first.");
      }
      this.#show(await TensorWatch.open(selected.session, selected, choice));
    } catch (error) {
      const reason = /** @type {Error} */ (error).message;
      vscode.window.showErrorMessage(forLabel(`Cannot view ${choice.name}: ${reason}`));
    }
  }

  /**
   * @param {vscode.DebugSession} session
   * @returns {vscode.DebugAdapterTracker}
   */
  createDebugAdapterTracker(session) {
    /** What is typed in the Debug Console may change a tensor. @type {Set<number>} */
    const typed = new Set();
    let isStopped = false;
    return {
      onWillReceiveMessage: (request) => {
        if (request.arguments?.context === "repl") typed.add(request.seq);
      },
      onDidSendMessage: (message) => {
        const effect = typed.delete(message.request_seq) ? "written" : effectOf(message);
        if (!effect || (effect === "written" && !isStopped)) return;
        if (effect === "stopped") {
          for (const watch of this.#watches.values()) watch.offer(session, message.body.threadId);
        }
        isStopped = effect !== "runs";
        if (isStopped) this.#refresh(session);
        else this.#leave(session).forEach((watch) => watch.expire("the program is running."));
      },
      onWillStopSession: () => this.#leave(session).forEach((watch) => watch.end()),
    };
  }

  /** @param {vscode.DebugSession} session */
  #of(session) {
    return [...this.#watches].filter(([, watch]) => watch.session === session && !watch.hasEnded);
  }

  /** @param {vscode.DebugSession} session */
  #refresh(session) {
    for (const [panel, watch] of this.#of(session)) {
      if (panel.visible) {
        watch.refresh();
      } else {
        watch.expire("it is being read again.");
        this.#behind.add(watch);
      }
    }
  }

  /**
   * The watches of a session whose stop is over. None of them can be read now.
   * @param {vscode.DebugSession} session
   */
  #leave(session) {
    const watches = this.#of(session).map(([, watch]) => watch);
    watches.forEach((watch) => this.#behind.delete(watch));
    return watches;
  }

  /** @param {Watch} watch */
  #show(watch) {
    const [known] = [...this.#watches].find(([, other]) => other.key === watch.key) ?? [];
    const panel = known ?? this.#newPanel(forLabel(watch.shown.tensor.name));
    this.#watches.set(panel, watch);
    watch.onChange = () => {
      if (this.#watches.get(panel) === watch) panel.webview.html = tensorPage(watch.shown);
    };
    watch.onChange();
    known?.reveal(undefined, true);
  }

  /** @param {string} title */
  #newPanel(title) {
    const [other] = this.#watches.keys();
    const viewColumn = other?.viewColumn ?? vscode.ViewColumn.Beside;
    const where = { viewColumn, preserveFocus: true };
    const options = { enableScripts: false, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel("pyext.tensor", title, where, options);
    panel.onDidDispose(() => this.#watches.delete(panel));
    panel.onDidChangeViewState(() => {
      const watch = this.#watches.get(panel);
      if (watch && panel.visible && this.#behind.delete(watch)) watch.refresh();
    });
    return panel;
  }
}

module.exports = { TensorPanels };
