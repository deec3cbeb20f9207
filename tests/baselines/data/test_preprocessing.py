import pytest

from blindrun_baselines.data.preprocessing import clean_post, convert_hashtags_to_words, mask_post


@pytest.mark.parametrize(
    ("post", "cleaned", "with_masks"),
    [
        ("RT @a: hi #Big_Day www.example.org", "hi Big_Day", "RT #USER#: hi #HASHTAG# #URL#"),
        ("RT #USER#: hi #HASHTAG# #URL#", "hi HASHTAG", "RT #USER#: hi #HASHTAG# #URL#"),
        ("ART at a@example.org &#39; C#", "ART at a@example.org &#39; C#", "ART at a@example.org &#39; C#"),
        ("#नमस्ते, https://example.org/#top", "नमस्ते,", "#HASHTAG#, #URL#"),
        ("#one#two #URL##URL#", "one two", "#HASHTAG##HASHTAG# #URL##URL#"),
    ],
)
def test_raw_and_pan_masked_posts_are_preprocessed_alike(post, cleaned, with_masks):
    assert convert_hashtags_to_words(clean_post(post)) == cleaned
    assert mask_post(post) == with_masks
