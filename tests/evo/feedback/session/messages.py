"""Drives a `SessionController` as the page does."""

import json


def send_message(controller, message_type, **fields):
    return controller.handle_message(json.dumps({"type": message_type, **fields}))


def advance_frames(controller, frame_count, good_action=1):
    """Display `frame_count` more frames, and on every third rate whether the action is `good_action`."""
    first_frame = len(controller.steps) + 1
    for frame in range(first_frame, first_frame + frame_count):
        send_message(controller, "drawn", frame=frame, after=0.25)
        if frame % 3 == 0:
            feedback = 2 * (controller.steps[-1].action == good_action) - 1
            send_message(controller, "press", frame=frame, feedback=feedback, after=0.1)
