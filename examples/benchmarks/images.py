"""Errors of the values of 16 cells at equal model calls, beside shap. Nothing is timed.

digits  a perceptron on 8 x 8 digits, against enumeration
resnet  microsoft/resnet-50 (downloaded), on scikit-learn's two photographs at 112 x 112

Both explain the probability of the predicted class, with the image's mean as the fill. The error
is the squared error over the mean square of the true values. shap's image explainer gives Owen
values to ever smaller boxes, which are summed over each cell here, so part of its distance is
definition. The area needs no truth: it lies between the predictions as pixels are filled from the
least helpful up and from the most helpful down, and larger is better.

Name the parts to run; ``resnet`` takes minutes, or seconds once ``--cache FILE``
holds its outputs. Needs the ``benchmark`` extra.
"""

import hashlib
from functools import partial

import numpy as np
import shap
from ragged_report import remembered, run
from sklearn.datasets import load_digits, load_sample_images
from sklearn.neural_network import MLPClassifier

from skshapley import ImageShapley

RESNET = "microsoft/resnet-50"


def ours(model, image, calls, seed, **options):
    explainer = ImageShapley(model, budget=calls, random_state=seed, **options)
    return explainer.fit().explain(image[None])[0]


def fill_of(image):
    return np.full_like(image, image.mean(axis=(0, 1), dtype=np.float64))


def shap_pixels(model, image, calls):
    explainer = shap.Explainer(model, shap.maskers.Image(fill_of(image)))
    return explainer(image[None], max_evals=calls, silent=True).values[0].sum(axis=2)


def area(model, image, pixel_values):
    ranks = pixel_values.argsort(axis=None, kind="stable").argsort().reshape(pixel_values.shape)
    counts = np.arange(1, 16)[:, None, None] * ranks.size // 16
    best_kept, worst_kept = (
        model(np.where(present[..., None], image, fill_of(image)))
        for present in (ranks >= counts, ranks < counts)
    )
    return np.mean(best_kept - worst_kept)


def compare(model, image, truth, calls, n_seeds):
    pixels = shap_pixels(model, image, calls)
    runs = [("shap", pixels, None)]
    for found in (ours(model, image, calls, seed) for seed in range(n_seeds)):
        runs.append(("16 cells", found.pixel_values, found.std_errors))
    # Nearer to the detail that shap reaches, but another game than the truth's.
    runs.append(("64 cells", ours(model, image, calls, 0, segments=64).pixel_values, None))
    for method, pixels, std_errors in runs:
        missed = np.abs(np.bincount(truth.segments.ravel(), pixels.ravel()) - truth.values)
        spread = None if std_errors is None else np.hypot(std_errors, truth.std_errors)
        yield {
            "calls": calls,
            "method": method,
            "error": np.mean(missed**2) / np.mean(truth.values**2),
            "coverage": np.nan if spread is None else np.mean(missed <= 1.96 * spread + 1e-12),
            "area": area(model, image, pixels),
        }


def digits(options):
    X, y = load_digits(return_X_y=True)
    network = MLPClassifier((64,), max_iter=500, random_state=0).fit(X[100:] / 16, y[100:])
    for row in X[: 1 if options.quick else 10] / 16:
        label = network.predict([row])[0]

        def model(images, label=label):
            return network.predict_proba(images.reshape(len(images), -1))[:, label]

        image = row.reshape(8, 8, 1)
        truth = ours(model, image, 2**16, 0)
        for calls in (512, 2048):
            yield from compare(model, image, truth, calls, n_seeds=3)


def photographs(side):
    """The middle square of each, normalised as for ImageNet."""
    from PIL import Image

    for photo in load_sample_images().images:
        left = (photo.shape[1] - len(photo)) // 2
        square = Image.fromarray(photo[:, left : left + len(photo)]).resize((side, side))
        scaled = (np.asarray(square) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield scaled.astype(np.float32)


def resnet(options):
    import torch
    from transformers import ResNetForImageClassification

    network = ResNetForImageClassification.from_pretrained(RESNET).eval()

    @torch.no_grad()
    def probabilities(images):
        batch = torch.tensor(np.array(images), dtype=torch.float32).permute(0, 3, 1, 2)
        return network(batch).logits.softmax(dim=1).numpy()

    def key(label, image):
        return f"{label} {hashlib.sha1(image.astype(np.float32).tobytes()).hexdigest()}"

    side, true_calls, calls = (32, 300, 200) if options.quick else (112, 1536, 500)
    for image in photographs(side):
        label = int(probabilities([image]).argmax())
        model = remembered(
            lambda X, label=label: probabilities(X)[:, label], partial(key, label), options.cache
        )
        truth = ours(model, image, true_calls, 1000)
        own_error = np.mean(truth.std_errors**2) / np.mean(truth.values**2)
        name = network.config.id2label[label]
        print(f"{name} ({truth.prediction:.2f}): the truth's own error is {own_error:.2g}")
        yield from compare(model, image, truth, calls, n_seeds=1)


if __name__ == "__main__":
    run({"digits": digits, "resnet": resnet}, __doc__)
