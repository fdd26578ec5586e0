"""Row indices of the batched console state, `consoles: int32[ROW_COUNT, num_envs]`, and paddle commands.

Both backends write the first VISIBLE_ROW_COUNT rows after every frame, in the units of the console's RAM.
Only the simulator uses the other rows.
"""

BALL_X = 0
BALL_Y = 1  # 0 while the ball is out of play.
BALL_VX = 2  # Positive towards the left: it is subtracted from BALL_X on each frame.
BALL_VY = 3
LEFT_Y = 4
RIGHT_Y = 5
LEFT_TARGET = 6  # The y that the paddle moves to. Equal to LEFT_Y for the robot, which has no inertia.
RIGHT_TARGET = 7
LEFT_SCORE = 8
RIGHT_SCORE = 9
CONTACTS = 10  # Paddle contacts in this rally. One return can be counted on several frames.
ROBOT = 11  # 1 if the left paddle is the ROM's computer player.
VISIBLE_ROW_COUNT = 12

FRAME_COUNTER = 12  # Modulo 256.
SERVE_DELAY = 13  # Frames until the serve; 0 from the serve to the point.
LEFT_RESISTANCE = 14
RIGHT_RESISTANCE = 15
FIRE_PRESSED = 16  # 1 if the ROM read FIRE on the previous frame.
AUTO_FIRE = 17  # 1 until the episode's first contact or point: the ROM acts as if FIRE were held.
CONTACT_OFFSET = 18  # The ball's offset on the paddle that it hit on the previous frame, or NO_CONTACT.
SAMPLED_TARGET = 19  # The target sampled from a paddle controller on this frame.
PHASE = 20  # One of the phases in `simulator`, for this frame.
ROW_COUNT = 21

# One command per side and frame: a move, with or without FIRE.
STAY = 0
UP = 1  # Towards smaller y.
DOWN = 2
FIRE = 4
