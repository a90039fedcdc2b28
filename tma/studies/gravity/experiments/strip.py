"""Write one rollout's frames as an image strip. All subjects start from the same true frames, for comparison."""

from pathlib import Path

import numpy as np
from matplotlib.image import imsave

from tma.studies.gravity.episodes import make_windows
from tma.studies.gravity.experiment_context import WARM_UP_FRAMES, ExperimentContext
from tma.studies.gravity.names import STRIP_STEPS


def write_strip(context: ExperimentContext, path: Path) -> None:
    longest_episode_start = context.episodes.starts[[np.argmax(context.episodes.lengths)]]
    rows = make_windows(longest_episode_start, WARM_UP_FRAMES + max(STRIP_STEPS)) % len(context.codes)
    images = context.subject.render_images(context.run_window_rollouts(rows).codes[0, np.subtract(STRIP_STEPS, 1)])
    imsave(path, np.hstack(list(images)), metadata={"Software": "tma"})
