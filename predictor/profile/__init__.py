"""The user's profile: learned unigram and bigram counts, taught entries, word lists and settings."""
