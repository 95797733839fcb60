"""The names of classes: when two are the same, and how one is shown."""

import unicodedata
from collections.abc import Sequence

# The actions of NTU RGB+D 120, of which the first half are those of NTU RGB+D 60.
_NTU_ACTIONS = """
drink water, eat meal, brush teeth, brush hair, drop, pick up, throw, sit down,
stand up, clapping, reading, writing, tear up paper, put on jacket, take off jacket,
put on a shoe, take off a shoe, put on glasses, take off glasses, put on a hat,
take off a hat, cheer up, hand waving, kicking something, reach into pocket, hopping,
jump up, phone call, play with phone, type on a keyboard, point to something,
taking a selfie, check time, rub two hands, nod head or bow, shake head, wipe face,
salute, put palms together, cross hands in front, sneeze or cough, staggering, falling,
headache, chest pain, back pain, neck pain, nausea, fan self, punch or slap someone,
kick someone, push someone, pat on back, point at someone, hugging, give an object,
touch someone's pocket, shake hands, walk towards each other, walk apart,
put on headphones, take off headphones, shoot at basket, bounce ball, tennis bat swing,
juggle table tennis ball, hush, flick hair, thumb up, thumb down, make OK sign,
make victory sign, staple book, count money, cut nails, cut paper, snap fingers,
open bottle, sniff, squat down, toss a coin, fold paper, ball up paper,
play magic cube, apply cream on face, apply cream on hand, put on bag, take off bag,
put object into bag, take object out of bag, open a box, move heavy objects,
shake fist, throw up hat, hands up, cross arms, arm circles, arm swings,
run on the spot, butt kicks, cross toe touch, side kick, yawn, stretch oneself,
blow nose, hit with object, wield knife, knock over, grab someone's stuff,
shoot with gun, step on foot, high-five, cheers and drink, carry object together,
take a photo of someone, follow someone, whisper, exchange things, support somebody,
rock-paper-scissors
"""
NTU_CLASSES = [f"A{number:03}" for number in range(1, 121)]


def canonical(name: str) -> str:
    """The same for all ways of encoding a name, as macOS and Windows differ in them."""
    return " ".join(unicodedata.normalize("NFC", name).split()) or name


def numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


def actions(classes: Sequence[str]) -> dict[str, str]:
    """If these are NTU's classes, what each one's code stands for."""
    if list(classes) not in (NTU_CLASSES[:60], NTU_CLASSES):
        return {}
    return dict(zip(classes, map(str.strip, _NTU_ACTIONS.split(",")), strict=False))


def titles(classes: Sequence[str]) -> dict[str, str]:
    """Each class as it is shown to a person, such as ``A001 drink water``."""
    known = actions(classes)
    return {name: f"{name} {known[name]}" if known else name for name in classes}
