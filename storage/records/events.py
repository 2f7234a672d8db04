"""The events of a run's history. An event is never changed once it is stored."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from handrail.storage.records.runs import Timestamp


class EventKind(StrEnum):
    ACCEPTED = "accepted"
    ASKED_FOR_AGAIN = "asked_for_again"
    PLANNED = "planned"
    RETITLED = "retitled"
    STEP_DONE = "step_done"
    STEP_FAILED = "step_failed"
    TURN_DONE = "turn_done"
    ATTEMPT_FAILED = "attempt_failed"
    ATTEMPT_CUT_OFF = "attempt_cut_off"
    ACTION_SENT = "action_sent"
    ACTION_DONE = "action_done"
    ACTION_UNKNOWN = "action_unknown"
    ACTION_FOUND = "action_found"
    ACTION_ABSENT = "action_absent"
    ACTION_NOT_APPLIED = "action_not_applied"
    ACTION_NOT_NEEDED = "action_not_needed"
    ACTION_OVERTAKEN = "action_overtaken"
    ACTION_KEPT = "action_kept"
    RESOLVED = "resolved"
    OBSERVED = "observed"
    SAVED = "saved"
    VERIFIED = "verified"
    NOT_VERIFIED = "not_verified"
    ASKED = "asked"
    REMINDED = "reminded"
    ANSWER_INVALID = "answer_invalid"
    ANSWERED = "answered"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    REVIEW_ASKED = "review_asked"
    REVIEW_REMINDED = "review_reminded"
    REVIEW_ESCALATED = "review_escalated"
    REVIEW_EDITED = "review_edited"
    APPROVED = "approved"
    REJECTED = "rejected"
    CHANGES_REQUESTED = "changes_requested"
    REVIEW_ENDED = "review_ended"
    STOP_ASKED = "stop_asked"
    STOPPING = "stopping"
    STOPPED = "stopped"
    TAKEOVER_ASKED = "takeover_asked"
    HELD = "held"
    PACKAGE_SENT = "package_sent"
    PACKAGE_UNDELIVERED = "package_undelivered"
    UNCLAIMED = "unclaimed"
    CLAIMED = "claimed"
    RELEASED = "released"
    NOTED = "noted"
    PASSED_ON = "passed_on"
    HANDED_BACK = "handed_back"
    REST_RELEASED = "rest_released"
    TOLD = "told"
    HEARD = "heard"
    SAID = "said"
    SLEEPING = "sleeping"
    WOKE = "woke"
    AWAITING_SIGNAL = "awaiting_signal"
    SIGNALLED = "signalled"
    SIGNAL_EXPIRED = "signal_expired"
    QUEUED_FOR = "queued_for"
    ACQUIRED = "acquired"
    FREED = "freed"
    DEADLOCKED = "deadlocked"
    LATE = "late"
    REPORTED_STEP = "reported_step"
    REPORTED_EVIDENCE = "reported_evidence"
    REPORTED_DONE = "reported_done"
    REPORTED_END = "reported_end"
    TOLD_TO_STOP = "told_to_stop"
    RUN_AGAIN = "run_again"
    HEARD_AGAIN = "heard_again"
    OUTRAN_STOP = "outran_stop"
    RESTARTED = "restarted"
    CODE_CHANGED = "code_changed"
    VERSION_ACCEPTED = "version_accepted"
    RESUMED = "resumed"
    BUDGET_RAISED = "budget_raised"
    CHECKPOINT = "checkpoint"
    REWOUND = "rewound"
    FORKED = "forked"
    NEXT_ROUND = "next_round"
    BLOCKED = "blocked"
    FAILED = "failed"
    COMPLETED = "completed"
    CLOSED = "closed"


class Event(BaseModel):
    id: int
    run_id: int
    at: Timestamp
    kind: EventKind
    name: str
    """With `occurrence`, this identifies the call that the event is about, if any."""
    occurrence: int
    actor: str
    detail: dict[str, Any]
