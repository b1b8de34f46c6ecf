"""The judgement calls of labelling, each with its reason. They are not settings: they hold for any camera or class.

Lengths are shares of a box or of the sensor, and scores are shares of the detector's sure score, so that nothing here
depends on a resolution or on one detector's scale. The compiled kernels keep their own few constants beside them.
"""

from typing import Final


class Looks:
    """Which frames the detector sees, where it does not see them all."""

    interval_us: Final = 300_000  # flow carries a box well over two frames
    most_share: Final = 0.55  # of a piece's frames, however much is in doubt
    smallest_side: Final = 0.05  # of the picture's height; doubt about a speck is not worth a look
    same_iou: Final = 0.5  # two looks that agree this well on a box leave no doubt


class Tracks:
    """How detections become objects."""

    longest_step_us: Final = 1_100_000  # a video of one frame a second is still followed
    same_iou: Final = 0.5  # two boxes of one frame show one thing
    second_vote: Final = 0.5  # what a second box on the same thing adds; it is not independent of the first
    link_iou: Final = 0.3  # a detection continues a track
    merged_iou: Final = 0.6  # two tracks have run together
    reach_frames: Final = 15  # a track goes on this long without a detection, both ways
    lost_below: Final = 0.1  # the product of the likenesses since the last detection
    strength_memory: Final = 0.7  # a frame
    smallest_side: Final = 3  # pixels
    birth_share: Final = 0.45  # weaker detections only continue tracks
    likely_share: Final = 0.65  # enough to hide another car, or to make a hard background
    held_share: Final = 0.4  # a track that is certain somewhere stays sure down to here
    certain_share: Final = 1.1  # a track that pools to this anywhere is certain
    emphatic_share: Final = 0.8  # of the way from the sure score to 1
    emphatic_count: Final = 3  # so many such detections make a track certain too, if it comes near the sure score
    near_share: Final = 0.85  # such a track is an object, but gives samples only if it reaches the sure score too
    car_ratio: Final = 1.5  # width to height of a car seen from a corner, as one parked behind another is


class Reconstructions:
    """How far a detector is believed on frames that were reconstructed from events. Scores are raised to a power."""

    blank_levels: Final = 20  # gray levels from the median
    blank_share: Final = 0.65  # of a frame is so near it if the camera is fixed
    blank_power: Final = 0.4  # 0.57 counts as 0.8
    full_power: Final = 1.3  # 0.84 counts as 0.8


class Crops:
    """Which boxes of a sure object give a sample."""

    margin: Final = 0.05  # a detected box is widened by this, for the motion within the window
    border: Final = 0.005  # of the sensor's width; a box this near the edge is cut off by it
    least_in_frame: Final = 0.4  # a little under half, since the whole size is an estimate
    most_covered: Final = 0.75  # by the box of a nearer object, whose corners hide nothing
    most_covered_unsure: Final = 0.65  # where the detector doubts, the box is often a piece of the nearer car
    most_covered_sure: Final = 0.95  # at the sure score, the detector has seen enough of it
    nearer: Final = 0.05  # of its height; what stands this much lower in the picture is in front


class Movers:
    """What counts as an unexplained moving thing."""

    still_spread: Final = 0.5  # a moving camera stirs more of the sensor than this
    still_spread_elsewhere: Final = 0.35  # the same, with the known vehicles left out
    least_patches: Final = 3  # a patch is about a fiftieth of the sensor's width each way
    longest_thin: Final = 10  # patches; a longer line is an edge of the scenery
    explained_share: Final = 0.5  # of its box lies in that of a known object
    longest_trail: Final = 4  # a fast car's events cover up to this many times its box
    least_instants: Final = 3  # a shorter one is avoided, but not offered for review


class Matching:
    """How closely a background must resemble its car. A difference of one tolerance costs 1."""

    # In the order of `Statistics`: events and active pixels as shares, then polarity balance and the two of timing.
    tolerances: Final = (0.08, 0.06, 0.05, 0.025, 0.012)
    row_cost: Final = 40.0  # of the farthest row; it is bounded because no classifier sees the row
    half_row: Final = 0.08  # of the sensor's height; a row this far off costs half as much
    first_cost: Final = 50.0  # in the car's own piece, doubling with each further one; less would shift them in time
    on_object_cost: Final = 40.0  # a hard background is worth a looser match
    on_object_share: Final = 0.25  # of the backgrounds may lie on people, signs and lights
    on_object_fills: Final = 0.3  # of the crop's width or height, or it would be lost in it
    retries_per_piece: Final = 64  # bounds the time that waiting cars cost
    extra_pieces: Final = 12  # read once more, for the cars that still wait at the end
    lent_per_piece: Final = 8  # more would crowd one stretch of the lender
    poor_ratio: Final = 1.25  # a pair is poor that differs by this factor in events or active pixels
    poor_share: Final = 0.08  # so many poor pairs raise a guess from the counts by at most half as much
    poor_floor: Final = 20  # a short clip of one car keeps its samples
    clearance: Final = 0.007  # of the sensor's width, around every vehicle
