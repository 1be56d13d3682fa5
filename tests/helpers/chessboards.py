"""A video of a chessboard, rendered through a known lens."""

import av
import cv2
import numpy as np

SQUARES = (10, 7)
_SQUARE_PX = 120


def write_chessboard_video(path, size_wh, matrix, coefficients, frames=60, seed=0, tilt=0.5):
    """Render a chessboard in random poses with OpenCV's distortion model, as a reference for vbd's."""
    rng = np.random.default_rng(seed)
    board = np.pad(np.indices(SQUARES[::-1]).sum(axis=0) % 2, 1, constant_values=1) * 200 + 25
    board = np.kron(board, np.ones((_SQUARE_PX, _SQUARE_PX))).astype(np.uint8)
    board = cv2.GaussianBlur(board, (0, 0), _SQUARE_PX / 60)
    pixels = np.stack(np.meshgrid(*map(np.arange, size_wh)), axis=-1).astype(np.float32)
    criteria = (cv2.TERM_CRITERIA_COUNT, 30, 0)
    rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), np.array(matrix), np.array(coefficients), criteria=criteria)
    rays = rays.reshape(pixels.shape)
    noise = rng.integers(0, 8, (size_wh[1] + frames, size_wh[0]), np.uint8)
    center = np.array(board.shape[::-1]) / 2
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 24, options={"preset": "ultrafast", "crf": "20", "g": "12"})
        stream.codec_context.width, stream.codec_context.height = size_wh
        for frame in range(frames):
            rotation = cv2.Rodrigues(rng.uniform(-1, 1, 3) * [tilt, tilt, 0.2])[0]
            distance = rng.uniform(2.3, 3.2) * board.shape[0] * matrix[0][0] / size_wh[1]
            direction = rng.uniform(-1, 1, 2) * (rays[-1, -1] - 0.9 * center / distance)
            homography = np.column_stack(
                [rotation[:, :2], np.append(direction, 1) * distance - rotation[:, :2] @ center]
            )
            board_xy = cv2.perspectiveTransform(rays, np.linalg.inv(homography))
            image = cv2.remap(board, board_xy, None, cv2.INTER_LINEAR, borderValue=120) + noise[frame:][: size_wh[1]]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return path
