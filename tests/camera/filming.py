from dataclasses import replace

import numpy as np

from ncars_tools.simulation.rig import SecondCamera, write_video

SECONDS, SEED = 6, 3
CAMERA = SecondCamera((320, 200), 1.3, baseline_m=(0, 0, 0), fps=10, first_frame_us=230_000)


def film(path, seconds=2.5, seed=SEED, **changes):
    camera = replace(CAMERA, **changes)
    write_video(path, camera.film(seconds, seed))
    return camera


def pixel_errors(geometry, camera):
    """The median and the 95th percentile."""
    video_xy, sensor_xy = camera.geometry().shared_points
    return np.percentile(np.hypot(*(geometry.to_sensor(video_xy) - sensor_xy).T), [50, 95])


def is_right(stretch, camera):
    """The limits are wide, because these clips are so short that nothing moves in much of the picture."""
    median, nearly_all = pixel_errors(stretch.geometry, camera)
    return abs(stretch.offset_us - camera.first_frame_us) < 15_000 and median < 0.7 and nearly_all < 3
