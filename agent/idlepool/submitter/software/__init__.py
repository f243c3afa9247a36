"""From what a job asks for to the packages, tools and steps that build it on each platform."""
