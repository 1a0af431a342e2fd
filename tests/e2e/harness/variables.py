"""The tree of variables, as an editor opens it."""


class Row:
    """A scope, a variable, or the result of an expression."""

    def __init__(self, editor, fields, parent=None):
        self.editor, self.fields, self.parent = editor, fields, parent
        self.name = fields.get("name")
        self.value = fields.get("value", fields.get("result"))
        self.reference = fields["variablesReference"]

    def children(self, **paging):
        assert self.reference, self.fields
        found = self.editor.ask("variables", variablesReference=self.reference, **paging)
        rows = [Row(self.editor, each, self) for each in found["variables"]]
        assert len({row.name for row in rows}) == len(rows)
        return rows

    def __getitem__(self, name):
        return {row.name: row for row in self.children()}[name]

    def texts(self, **paging):
        return {row.name: row.value for row in self.children(**paging)}

    def item(self, position):
        (row,) = self.children(filter="indexed", start=position, count=1)
        return row

    @property
    def address(self):
        """How a request names this row."""
        return {"variablesReference": self.parent.reference, "name": self.name}

    def set(self, value):
        return self.editor.ask("setVariable", **self.address, value=value)["value"]


class Pane:
    """What an editor shows of one frame."""

    def __init__(self, editor, frame=None):
        self.editor = editor
        self.frame = {"frameId": (frame or editor.frame())["id"]}
        scopes = editor.ask("scopes", **self.frame)["scopes"]
        self.scopes = {each["name"]: Row(editor, each) for each in scopes}
        self.locals = {row.name: row for row in self.scopes["Locals"].children()}

    def __getitem__(self, name):
        return self.locals[name]

    def ask(self, context, expression):
        found = self.editor.ask("evaluate", expression=expression, context=context, **self.frame)
        return Row(self.editor, found)

    def hover(self, expression):
        return self.ask("hover", expression).value

    def refusal(self, context, expression):
        return self.editor.refusal("evaluate", expression=expression, context=context, **self.frame)

    def set(self, expression, value):
        arguments = {"expression": expression, "value": value, **self.frame}
        return self.editor.ask("setExpression", **arguments)["value"]

    def complete(self, text):
        found = self.editor.ask("completions", text=text, column=len(text) + 1, **self.frame)
        return [each["label"] for each in found["targets"]]
