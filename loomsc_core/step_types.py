"""The steps that a model file can hold. A new step is one line here."""

from loomsc_core.assignment import heads
from loomsc_core.encoders import counts, gabor, pretrained, residuals, sentences, table, text, tfidf
from loomsc_core.model import anchors, steps
from loomsc_core.preprocessing import categorical, images, imputation, legacy, numeric
from loomsc_core.training import networks

# The keys and the steps' field names are stored in model files, and must never change.
STEP_TYPES: dict[str, type[steps.Step]] = {
    "Table": legacy.ColumnScaler,
    "Columns": table.TableEncoder,
    "Numeric": numeric.NumericEncoder,
    "Categorical": categorical.CategoricalEncoder,
    "Imputer": imputation.Imputer,
    "Text": text.TextEncoder,
    "Sentences": sentences.SentenceEmbedder,
    "Tfidf": tfidf.TfidfEmbedder,
    "Residuals": residuals.ResidualProjection,
    "Terms": counts.TermProjection,
    "Image": images.ImageResizer,
    "Filters": gabor.GaborFeatures,
    "Pretrained": pretrained.PretrainedEncoder,
    "UnitRows": steps.L2Normalizer,
    "Shift": steps.Shift,
    "Linear": steps.Linear,
    "Waves": steps.FourierFeatures,
    "Sphere": steps.StereographicProjection,
    "Ripples": steps.FourierAugmentation,
    "Dense": networks.Dense,
    "Conv": networks.Conv,
    "Spectral": heads.SpectralHead,
    "Radial": heads.RbfHead,
    "Sketch": anchors.Sketch,
    "Anchors": anchors.Anchors,
}
