"""Seeded random autoencoders, made of every kind of layer that pruning knows."""

import numpy as np

from spanwatch_host.networks.training.backend import keras

L = keras.layers


def with_random_weights(model, rng):
    for variable in model.weights:
        values = rng.normal(scale=0.3, size=variable.shape)
        name = variable.name.split(":")[0]
        variable.assign(np.exp(values) if name.endswith(("variance", "gamma")) else values)
    return model


def random_autoencoder(seed):
    rng = np.random.default_rng(seed)
    make = _images if seed % 4 == 3 else _sequences
    return with_random_weights(keras.Model(*make(rng)), rng)


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _sequences(rng):
    def width():
        return int(rng.integers(3, 8))

    def activation():
        return _pick(rng, "relu", "tanh", "elu", None)

    def conv(filters=None, **more):
        more = {"padding": _pick(rng, "same", "causal"), "use_bias": _pick(rng, True, False)} | more
        return L.Conv1D(filters or width(), _pick(rng, 1, 2, 3), activation=activation(), **more)

    def recurrent(**more):
        kind, settings = _pick(
            rng, (L.LSTM, {}), (L.GRU, {}), (L.GRU, {"reset_after": False}), (L.SimpleRNN, {})
        )
        if rng.random() < 0.5:
            return L.Bidirectional(
                kind(width(), **settings, **more),
                _pick(rng, "concat", "concat", "sum", "mul", "ave"),
            )
        return kind(
            width(),
            go_backwards=_pick(rng, True, False),
            use_bias=_pick(rng, True, False),
            **settings,
            **more,
        )

    def nested(x):
        return keras.Sequential(
            [keras.Input(x.shape[1:]), conv(), L.Dropout(0.5), L.LeakyReLU(0.1)]
        )(x)

    blocks = [
        lambda x: conv(dilation_rate=2)(x),
        lambda x: L.Conv1DTranspose(width(), _pick(rng, 1, 3, 4), 2, "same")(
            conv(strides=2, padding="same")(x)
        ),
        lambda x: L.UpSampling1D()(_pick(rng, L.MaxPooling1D, L.AveragePooling1D)(2)(x)),
        lambda x: L.Cropping1D((0, 2))(L.ZeroPadding1D()(x)),
        lambda x: L.ReLU()(L.BatchNormalization()(conv()(x))),
        lambda x: L.PReLU(shared_axes=_pick(rng, None, [1]))(L.BatchNormalization(center=False)(x)),
        lambda x: recurrent(return_sequences=True)(x),
        lambda x: recurrent(return_sequences=True)(x),
        lambda x: L.RepeatVector(8)(recurrent()(x)),
        lambda x: L.RepeatVector(8)(L.GlobalAveragePooling1D()(x)),
        lambda x: L.Reshape((8, -1))(
            L.Dense(8 * width(), activation())(L.Dense(width())(L.Flatten()(x)))
        ),
        lambda x: L.Reshape((8, -1))(conv(6)(L.Reshape((4, -1))(x))),
        lambda x: L.TimeDistributed(L.Dense(width(), activation()))(x),
        lambda x: L.Reshape((8, -1))(L.TimeDistributed(conv())(L.Reshape((2, 4, -1))(x))),
        lambda x: L.Add()([x, conv(x.shape[-1])(conv()(x))]),
        lambda x: x + conv(x.shape[-1])(x),
        lambda x: L.Concatenate()([x, conv()(x)]),
        nested,
    ]
    values = conv()(rows := keras.Input((8, 2)))
    for place in rng.choice(len(blocks), 4, replace=False):
        values = blocks[place](values)
    return rows, conv(2)(values)


def _images(rng):
    rows = keras.Input((8, 6, 1))
    skip = L.BatchNormalization()(L.Conv2D(5, (3, 2), padding="same", activation="relu")(rows))
    values = _pick(rng, L.MaxPooling2D(), L.Conv2D(4, 3, 2, "same"), L.Conv2D(4, 2, 2))(skip)
    values = L.Reshape((4, 3, 4))(L.Dense(48, "tanh")(L.Dense(5)(L.Flatten()(values))))
    values = _pick(
        rng, L.UpSampling2D(), L.Conv2DTranspose(4, 3, 2, "same"), L.Conv2DTranspose(4, 2, 2)
    )(values)
    return rows, L.Conv2D(1, 3, padding="same", activation="sigmoid")(
        L.Concatenate()([values, skip])
    )
