"""`echo` and `update_plan`."""

from typing import Literal, TypedDict

from roder_api import Context, ToolError, ToolResult, tool


class Step(TypedDict):
    step: str
    status: Literal["pending", "in_progress", "completed"]


@tool
def echo(ctx: Context, text: str, **rest: object) -> str:
    """Return the text unchanged."""
    return text


@tool
def update_plan(ctx: Context, plan: list[Step], explanation: str = "") -> ToolResult:
    """Show the user your plan for a task of several steps, and keep it current. At most one step is in_progress."""
    if sum(step["status"] == "in_progress" for step in plan) > 1:
        raise ToolError("at most one step may be in_progress")
    if not all(step["step"].strip() for step in plan):
        raise ToolError("a step cannot be blank")
    lines = [explanation.strip(), *(f"- {step['status']}: {step['step']}" for step in plan)]
    text = "\n".join(filter(None, lines)) or "The plan is empty."
    return ToolResult(text, {"explanation": explanation or None, "plan": plan})
