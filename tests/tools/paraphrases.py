"""Remarks on films, each in two wordings. A model wrote both."""

_LINES = """
The plot drags so badly that I checked my watch all through the second half. | I kept looking at my watch during the second half because the story is so slow.
A warm portrait of two elderly sisters who run a failing bakery. | An affectionate picture of a pair of old sisters and their struggling bakery.
The special effects look cheap, and the monster is plainly a man in a rubber suit. | The creature is obviously an actor in a rubber costume, and the effects seem low-budget.
Children will love the talking animals, but their parents will be bored. | Kids are going to adore the animals that speak, though adults will find it dull.
The soundtrack of old jazz records is the only reason to buy a ticket. | Nothing but the vintage jazz music makes it worth paying to see.
This documentary about coal miners is patient, angry and deeply moving. | A patient, furious and very touching documentary on men who mine coal.
Nobody in the cast can manage a convincing Irish accent. | Not one of the actors sounds believably Irish.
The courtroom scenes crackle with tension until the verdict is read. | Right up to the verdict, the scenes in court are full of suspense.
It wastes a brilliant idea about time travel on a silly love triangle. | A great time travel premise is squandered on a foolish romantic triangle.
The desert landscapes are photographed with breathtaking beauty. | The photography of the desert scenery is stunningly beautiful.
I guessed who the murderer was within the first ten minutes. | Ten minutes in, I had already worked out the killer's identity.
The dance numbers are joyful, even when the singing is off key. | Although the singing is out of tune, the dancing is a joy.
A submarine thriller so cramped that you will struggle to breathe. | This claustrophobic thriller on a submarine leaves you gasping for air.
The remake adds nothing to the French original except a bigger budget. | Apart from more money, this new version has nothing the French original lacked.
Its young heroine faces her illness with humour and without self-pity. | The girl at its centre meets her disease with wit, never feeling sorry for herself.
The car chases are edited so fast that you cannot tell who is driving. | Such rapid cutting in the car chases makes it impossible to see who is at the wheel.
A sharp satire of television news that still feels true today. | This biting send-up of TV news remains accurate even now.
The hand-drawn animation gives the forest a dreamlike glow. | Animated by hand, the woods shimmer as in a dream.
Too many subplots crowd out the story of the boxer and his father. | The tale of the boxer and his dad gets buried under all the side stories.
The vampire is more likely to make you giggle than scream. | You will probably laugh at the vampire rather than be frightened.
It shows the horror of trench warfare without a single speech about glory. | With no talk of glory at all, it depicts how terrible war in the trenches was.
The cooking scenes will send you out of the cinema hungry. | You will leave the theatre starving after watching all that cooking.
A clumsy voice-over explains what we can already see on the screen. | The awkward narration tells us things that are already visible on screen.
The chess matches turn out to be more exciting than most gunfights. | Few shoot-outs are as thrilling as these games of chess.
The biography skips the painter's scandals and so makes him dull. | By leaving out his scandals, this life of the painter renders him boring.
The two leads have no chemistry, so their wedding feels like a business deal. | Their marriage seems a commercial arrangement, as there is no spark between the stars.
An astronaut's loneliness has rarely been shown with such quiet power. | Seldom has a film conveyed so quietly and strongly how lonely an astronaut is.
The jokes about mothers-in-law were stale half a century ago. | These mother-in-law gags were already old fifty years back.
The costumes of the Victorian ball are sumptuous in every detail. | Every detail of the gowns at the Victorian ball is lavish.
A stray dog steals every scene from its human co-stars. | The human actors are constantly upstaged by a stray mutt.
"""  # noqa: E501

PAIRS = [tuple(line.split(" | ")) for line in _LINES.strip().splitlines()]
