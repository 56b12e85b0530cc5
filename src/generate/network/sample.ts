/** What a model reads while the sizes of its channels are measured. Only their means and spreads matter, so variety does. */
export const SAMPLE = `Shares in the carmaker fell 4.7% on Tuesday, to $182.35, after it cut its forecast for the third quarter.
"Where did you leave the key?" she whispered. He shrugged, and pointed his lantern at the cellar door.
To make the soup, fry two onions in butter, add a litre of stock, and let it simmer for twenty minutes.
Q: Why is the sky blue? A: Air scatters short wavelengths of light more strongly than long ones.
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
The treaty, signed in Vienna in 1815, was meant to keep any one power from dominating Europe again.
Hi Sam, thanks for your message! I can't make it on Friday, but would next week work for you?
Le train part à huit heures. Das Wetter ist heute schön. 今天天气很好。
Patients who took the drug had fewer infections than the control group, although the difference was small.`;
