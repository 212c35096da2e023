"""Drawing a figure. matplotlib takes a third of a second to import, which a page without figures is spared."""

import io
import warnings
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.rcsetup import cycler

from forge.runs.figures import Figure

_STYLE: Any = {
    # Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
    "axes.prop_cycle": cycler(color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "text.usetex": False,
}


def as_png(figure: Figure) -> bytes:
    # A diverged model's figures overflow, and users' labels may need glyphs that the font lacks.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        sheet = matplotlib.figure.Figure((7.0 if figure.panels == 1 else 10.0, 3.8), dpi=130, layout="constrained")
        canvas, image = FigureCanvasAgg(sheet), io.BytesIO()
        figure.draw(*sheet.subplots(1, figure.panels, squeeze=False)[0])
        # `savefig` would go through the whole figure twice.
        canvas.print_png(image, pil_kwargs={"compress_level": 3})
    return image.getvalue()
