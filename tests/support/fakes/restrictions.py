"""The ways in which a chat takes some of the bot's posts and refuses others."""

from tests.support.fakes.platform import ApiError

SLACK_POSTS = ("chat.postMessage", "files.completeUploadExternal")
TELEGRAM_POSTS = ("sendMessage", "sendDocument")


class SlackRestrictions:
    """The codes are from the Errors table on each method's page."""

    def close_thread(self, chat, thread):
        def is_in_it(call):
            return call.arguments.get("thread_ts") == thread

        self.refuse("restricted_action_thread_locked", chat=chat, methods=SLACK_POSTS, when=is_in_it)

    def forbid_threads(self, chat):
        code = "restricted_action_non_threadable_channel"
        self.refuse(code, chat=chat, methods=SLACK_POSTS, when=lambda call: call.arguments.get("thread_ts"))

    def close_top_level(self, chat):
        code = "restricted_action_thread_only_channel"
        self.refuse(code, chat=chat, methods=SLACK_POSTS, when=lambda call: not call.arguments.get("thread_ts"))

    def make_read_only(self, chat):
        self.refuse("restricted_action_read_only_channel", chat=chat, methods=SLACK_POSTS)

    def forbid_files(self, chat):
        self.refuse("posting_to_channel_denied", chat=chat, methods=["files.completeUploadExternal"])

    def stay_out_of(self, chat):
        """Make it a public channel that the bot has not joined.

        The page of the scope chat:write.public lets a bot post there. Bug reports show that an upload meets
        not_in_channel, which the page of conversations.history lists too.
        """

        def is_refused(call):
            may_post = self.scopes is None or "chat:write.public" in self.scopes
            has_joined = any((each.chat, each.outcome) == (chat, "ok") for each in self.calls_to("conversations.join"))
            return not has_joined and not (may_post and call.method == "chat.postMessage")

        methods = [*SLACK_POSTS, "conversations.history", "conversations.replies"]
        self.refuse("not_in_channel", chat=chat, methods=methods, when=is_refused)

    def _join(self, call):
        self._require_scope("channels:join")
        if not call.chat.startswith("slack:C"):
            raise ApiError("method_not_supported_for_channel_type")
        return {"channel": {"id": call.arguments["channel"], "is_member": True}}


class TelegramRestrictions:
    def close_thread(self, chat, thread):
        """The server's own code is passed on as a 400, by `Client::fail_query_with_error` in telegram-bot-api."""
        self.refuse(
            "Bad Request: TOPIC_CLOSED",
            chat=chat,
            methods=TELEGRAM_POSTS,
            when=lambda call: self._topic(call) == thread,
        )

    def close_top_level(self, chat):
        """Close the General topic."""
        self.close_thread(chat, "")

    def make_read_only(self, chat):
        """The words are tdlib/td's, for a chat to which the bot has no write access."""
        self.refuse("Bad Request: have no write access to the chat", chat=chat, methods=TELEGRAM_POSTS)

    def forbid_files(self, chat):
        """The words are from `can_send_message_content` in tdlib/td."""
        self.refuse("Bad Request: not enough rights to send documents to the chat", chat=chat, methods=["sendDocument"])

    def _topic(self, call):
        """Inferred from how the apps show it: a reply that names no topic lands in its parent's."""
        parent = self._live_post(call.chat, str(call.arguments.get("reply_parameters", {}).get("message_id")))
        return call.arguments.get("message_thread_id") or (parent.thread if parent else "")
