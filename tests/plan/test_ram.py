"""The buffers that a whole job fills, and a dry run only counts."""

from tests.support import GIB, MIB, advice, slugs


def buffers_of(report):
    return {
        (found["kind"], found["site"]["line"]): (found["items"], found["item_bytes"], found["is_whole"])
        for found in report["plan"]["host"]["buffers"]
    }


def test_a_pipelines_buffers_are_counted_and_not_filled(plan):
    source = """
        photos = tf.data.Dataset.range(50_000).map(lambda _: tf.ones([256, 256, 4]))
        cached = photos.batch(10).cache().shuffle(1000)
        shuffled = photos.shuffle(3000).batch(10).prefetch(20)
        chosen = tf.data.Dataset.range(999).filter(lambda n: n % 3 == 0).map(lambda n: tf.ones([n % 1 + 256])).cache()
        looked_at = photos.cache()
        weight = tf.Variable(tf.ones([1000]))
        for data in (cached, shuffled, chosen, looked_at.take(1)):
            next(iter(data))
    """
    report = plan(source, "--gpu", "t4", "--ram", "32GiB", prelude="import tensorflow as tf\n")
    assert buffers_of(report) == {
        ("cache", 3): (5000, 10 * MIB, True),  # whose tensors its shuffle buffer shares
        ("shuffle", 4): (3000, MIB, True),
        ("prefetch", 4): (20, 10 * MIB, True),
        ("cache", 5): (333, 1024, True),
    }
    assert (report["verdict"], slugs(report), report["findings"][0]["site"]["line"]) == (
        "does-not-fit",
        ["host-memory"],
        3,
    )
    assert "cache-on-disk" in advice(report, "remedies")
    assert report["plan"]["host"]["resident_bytes"] < 1.5 * GIB


def test_a_loaders_workers_each_hold_batches(plan):
    source = """
        class Volumes(torch.utils.data.Dataset):
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                return torch.zeros(1 << 22)
        for batch in torch.utils.data.DataLoader(Volumes(), 4, num_workers=16, prefetch_factor=8):
            batch.cuda()
            break
    """
    report = plan(source, "--gpu", "t4", "--ram", "8GiB")
    assert buffers_of(report) == {("workers", 8): (128, 64 * MIB, True)}
    assert report["verdict"] == "does-not-fit" and "fewer-workers" in advice(report, "remedies")
