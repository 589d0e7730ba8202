"""Keras jobs that each meet one long batch late. Its length is in the job's name.

Arguments: the module that is Keras, and the jobs to run.
"""

import importlib
import sys

import numpy as np

keras = importlib.import_module(sys.argv[1])
IS_OLD = sys.version_info < (3, 8)
model = keras.Sequential(
    [keras.layers.InputLayer((None, 4)), keras.layers.Dense(8), keras.layers.GlobalAveragePooling1D()]
)
model.compile("sgd", "mse")
fit = model.fit_generator if IS_OLD else model.fit
evaluate = model.evaluate_generator if IS_OLD else model.evaluate


def batch(length):
    return np.zeros((2, length, 4), "float32"), np.zeros((2, 8), "float32")


class Rows(keras.utils.Sequence):
    """Its first two batches differ, so that Keras 3 leaves their length open."""

    def __init__(self, lengths):
        super().__init__()
        self.lengths, self.extra = [[0] * length for length in [5, 6, *lengths]], 0

    def __len__(self):
        return len(self.lengths)

    def __getitem__(self, index):
        return batch(len(self.lengths[index]) + (self.extra if index == 1 else 0))


def one_long_example_1001():
    fit(Rows([5] * 777 + [1001] + [5] * 222), epochs=3, verbose=0)


def a_sequence_that_grows_for_one_epoch_1002():
    class Growing(Rows):
        epoch = 0

        def on_epoch_end(self):
            self.epoch += 1
            self.extra = 996 if self.epoch == 37 else 0

    fit(Growing([5] * 50), epochs=100, verbose=0)


def a_callback_that_resizes_1003():
    rows = Rows([5] * 50)

    class Resize(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            rows.extra = 997 if epoch == 41 else 0

    fit(rows, epochs=100, callbacks=[Resize()], verbose=0)


def a_callback_that_counts_batches_1004():
    class Preview(keras.callbacks.Callback):
        seen = 0

        def on_batch_end(self, index, logs=None):
            self.seen += 1
            if self.seen == 5432:
                self.model.predict_on_batch(batch(1004)[0])

    fit(Rows([5] * 498), epochs=20, callbacks=[Preview()], verbose=0)


def validation_now_and_then_1005():
    fit(Rows([5] * 50), epochs=40, validation_data=Rows([5] * 300 + [1005, 5]), validation_freq=17, verbose=0)


def early_stopping_1006():
    class Late(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            if epoch == 30:
                self.model.predict_on_batch(batch(1006)[0])

    stops = [keras.callbacks.EarlyStopping("loss", min_delta=1), keras.callbacks.TerminateOnNaN()]
    fit(Rows([5] * 20), epochs=50, callbacks=[*stops, Late()], verbose=0)


def a_generator_1007():
    def batches():
        while True:
            for index in range(500):
                yield batch(1007 if index == 321 else 5 + index % 2)

    fit(batches(), steps_per_epoch=100, epochs=50, verbose=0)


def a_lambda_1008():
    preview = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda e, logs: e == 7 and model.predict_on_batch(batch(1008)[0])
    )
    fit(Rows([5] * 20), epochs=10, callbacks=[preview], verbose=0)


def a_callback_that_stops_on_the_loss_1009():
    class Enough(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            if logs["loss"] < 10:
                self.model.stop_training = True
            if epoch == 12:
                self.model.predict_on_batch(batch(1009)[0])

    fit(Rows([5] * 20), epochs=20, callbacks=[Enough()], verbose=0)


def evaluation_1010():
    evaluate(Rows([5] * 3000 + [1010] + [5] * 100), verbose=0)


def an_epoch_at_a_time_1011():
    for epoch in range(200):
        fit(Rows([1011 if epoch == 150 else 5] * 20), verbose=0)


def the_usual_callbacks_1012():
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 * 0.9**epoch),
        keras.callbacks.ReduceLROnPlateau(patience=2),
        keras.callbacks.ModelCheckpoint("{epoch}-{val_loss:.2f}.weights.h5", save_weights_only=True),
        keras.callbacks.CSVLogger("log.csv"),
    ]
    x, y = np.zeros((4000, 7, 4), "float32"), np.zeros((4000, 8), "float32")
    history = model.fit(x, y, batch_size=8, epochs=300, validation_split=0.1, callbacks=callbacks, verbose=2)
    assert len(history.history["val_loss"]) == len(history.epoch) == 300
    assert model.predict(x[:100], verbose=0).shape == (100, 8)
    model.predict_on_batch(batch(1012)[0])


for name, job in list(globals().items()):
    if name[-4:].isdecimal() and name[-4:] in sys.argv:
        job()
