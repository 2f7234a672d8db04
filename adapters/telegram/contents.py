"""What a Telegram message holds besides its text: a file, something that can only be described, or a notice."""

import mimetypes

import telegram

from handrail.adapters.messages import Upload
from handrail.text import scrub

Holder = telegram.Message | telegram.ExternalReplyInfo

UNKNOWN = "❔"
SERVICE_FIELDS = frozenset(
    """
    boost_added channel_chat_created chat_background_set chat_owner_changed chat_owner_left chat_shared
    checklist_tasks_added checklist_tasks_done connected_website delete_chat_photo direct_message_price_changed
    forum_topic_closed forum_topic_created forum_topic_edited forum_topic_reopened general_forum_topic_hidden
    general_forum_topic_unhidden gift gift_upgrade_sent giveaway_completed giveaway_created group_chat_created
    left_chat_member managed_bot_created message_auto_delete_timer_changed migrate_from_chat_id migrate_to_chat_id
    new_chat_members new_chat_photo new_chat_title paid_message_price_changed passport_data pinned_message
    poll_option_added poll_option_deleted proximity_alert_triggered refunded_payment successful_payment
    suggested_post_approval_failed suggested_post_approved suggested_post_declined suggested_post_paid
    suggested_post_refunded unique_gift users_shared video_chat_ended video_chat_participants_invited
    video_chat_scheduled video_chat_started web_app_data write_access_allowed
    """.split()  # noqa: SIM905
)
"""These are listed, and the kinds of content are not, so that a kind which Telegram adds later still gets a reply."""

_USUAL_EXTENSIONS = {
    "document": "",
    "audio": ".mp3",
    "voice": ".ogg",
    **dict.fromkeys(("video", "video_note", "animation", "live_photo"), ".mp4"),
}
"""By the field that holds the file."""


def is_service_message(message: telegram.Message) -> bool:
    return any(getattr(message, field) for field in SERVICE_FIELDS)


def files_of(holder: Holder) -> tuple[Upload, ...]:
    """Return at most one file, since an album comes as several messages. An unnamed file is named after its message."""
    suffix = f"-{holder.message_id}" if holder.message_id else ""
    if holder.photo:
        largest = max(holder.photo, key=lambda size: (size.width * size.height, size.file_size or 0))
        return (Upload(f"photo{suffix}.jpg", largest.file_size or 0, largest.file_id),)
    for kind, usual in _USUAL_EXTENSIONS.items():
        if file := getattr(holder, kind):
            name = getattr(file, "file_name", None) or f"{kind}{suffix}{_extension(file, usual)}"
            return (Upload(scrub(name), file.file_size or 0, file.file_id),)
    return ()


def _extension(file: object, usual: str) -> str:
    mime_type = getattr(file, "mime_type", None) or ""
    # Python's answer for Ogg depends on the machine.
    return ".ogg" if mime_type == "audio/ogg" else mimetypes.guess_extension(mime_type) or usual


def description_of(holder: Holder) -> str:
    """Put into words what is neither text nor a file, since it may be meant for an operator."""
    return scrub("\n".join(filter(None, _lines(holder))))


def _lines(holder: Holder) -> list[str | None]:
    if point := holder.location or (holder.venue and holder.venue.location):
        venue = f"{holder.venue.title}, {holder.venue.address}: " if holder.venue else ""
        return [f"📍 {venue}{point.latitude}, {point.longitude}"]
    if contact := holder.contact:
        return [" ".join(filter(None, ["👤", contact.first_name, contact.last_name, contact.phone_number]))]
    if poll := holder.poll:
        return [f"📊 {poll.question}", *(option.text for option in poll.options)]
    if checklist := holder.checklist:
        return [
            f"📋 {checklist.title}",
            *(f"{'☑' if task.completion_date else '☐'} {task.text}" for task in checklist.tasks),
        ]
    if offer := holder.invoice or holder.game:
        return [f"{'🧾' if holder.invoice else '🎮'} {offer.title}", offer.description]
    if giveaway := holder.giveaway or holder.giveaway_winners:
        return [f"🎁 {giveaway.prize_description or ''}".strip()]
    if holder.paid_media:
        return [f"🖼️ ⭐ {holder.paid_media.star_count}"]
    if holder.story:
        return [story_description(holder.story)]
    return [picture.emoji or "🖼️"] if (picture := holder.sticker or holder.dice) else []


def story_description(story: telegram.Story) -> str:
    """A bot is told only whose story it is, and not what it shows."""
    return f"🎞️ https://t.me/{story.chat.username}/s/{story.id}" if story.chat.username else "🎞️"
