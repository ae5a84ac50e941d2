from app.queue.broker import get_queue_name, make_celery


def test_wake_message_is_json_with_only_the_task_id(context):
    context.broker.wake("train", "an id")
    with make_celery(context.settings) as celery, celery.connection_for_read() as connection:
        message = connection.default_channel.basic_get(get_queue_name("train"), no_ack=True)
        assert message.content_type == "application/json"
        assert message.decode()[:2] == [["an id"], {}]
        assert celery.conf.accept_content == ["json"]
